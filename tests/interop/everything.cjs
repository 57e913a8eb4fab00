// Loaded before server-everything, which has no log of calls and no option for the address that it listens on.
const { openSync, writeSync } = require("node:fs");
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, listening) {
  return listen.call(this, Number(port), "127.0.0.1", listening);
};

const log = openSync(process.env.CALL_LOG, "a");
const stringify = JSON.stringify;
JSON.stringify = (value, ...rest) => {
  const text = value?.result?.content?.[0]?.text;
  if (text?.startsWith("Echo: ")) writeSync(log, `${text.slice("Echo: ".length)}\n`);
  return stringify(value, ...rest);
};
