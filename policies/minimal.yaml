# Judges and records as `default` does, but changes and blocks nothing.
name: minimal
extends: default
mode: audit
