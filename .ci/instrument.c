// Takes the place of the profiler's default, which is a file in the working directory.
const char counts_file[] = COUNTS;
