// Preloaded into the conformance suite, whose mock servers would otherwise listen on every interface.
import { Server } from "node:net";

// This step takes the address at once. Passing one to `listen` would delay the port, which the suite reads at once.
const listen = Server.prototype._listen2;
Server.prototype._listen2 = function (_address, port, _family, ...rest) {
  return listen.call(this, "127.0.0.1", port, 4, ...rest);
};
