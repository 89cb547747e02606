// Loads a script and speaks for it: see session.go. It runs on node 14 or later, and on bun.
"use strict";
(() => {
  const fs = require("fs");
  const FROM_HOST = 3;
  const TO_HOST = 4;
  // The script may replace these.
  const { parse, stringify } = JSON;
  const { read, readSync, writeSync, unlinkSync } = fs;
  const exit = process.exit.bind(process);
  const writers = [process.stdout, process.stderr].map((stream) => stream.write.bind(stream));

  // send takes the payload as JSON, which has been measured already.
  function send(message, payload) {
    const head = stringify(message);
    const bytes = Buffer.from(payload === undefined ? `${head}\n` : `${head.slice(0, -1)},"value":${payload}}\n`);
    for (let sent = 0; sent < bytes.length; ) sent += writeSync(TO_HOST, bytes, sent);
  }

  const chunk = Buffer.alloc(64 << 10);
  let pieces = [];
  let ended = false;

  // receive returns the messages that the first n bytes of chunk complete.
  function receive(n) {
    if (n === 0) exit(1); // the host has gone
    const messages = [];
    let rest = chunk.subarray(0, n);
    for (let end; (end = rest.indexOf(10)) >= 0; rest = rest.subarray(end + 1)) {
      messages.push(parse(Buffer.concat([...pieces, rest.subarray(0, end)]).toString()));
      pieces = [];
    }
    if (rest.length > 0) pieces.push(Buffer.from(rest));
    return messages;
  }

  let run;
  while (!run) [run] = receive(readSync(FROM_HOST, chunk, 0, chunk.length, null));

  // Failure is an ending that the runner itself has found.
  class Failure extends Error {
    constructor(kind, message) {
      super(message);
      this.kind = kind;
    }
  }

  const tagOf = (object) => Object.prototype.toString.call(object).slice(8, -1);

  // loss says what item is, if its JSON would not stand for it. Before its toJSON, it was original.
  function loss(item, original) {
    if (typeof item === "function" || typeof item === "symbol") return `a ${typeof item}`;
    if (typeof item === "number") {
      if (!Number.isFinite(item)) return `${item}`;
      // From 1e21 on it is written with an exponent, and claims no exact digits.
      const rounded = Math.abs(item) > Number.MAX_SAFE_INTEGER && Math.abs(item) < 1e21;
      return rounded && `an integer that may have been rounded (use a BigInt or a string), ${item}`;
    }
    if (typeof item !== "object") return false;
    if (item === null) return original instanceof Date && "an invalid Date";
    // Only bun gives these a toJSON.
    if (item !== original && ["URLSearchParams", "Headers", "FormData"].includes(tagOf(original))) item = original;
    if (Array.isArray(item)) return false;
    // JSON shows an object's own fields. What is built in or iterable, or is of a class and has none, keeps its content elsewhere.
    const prototype = Object.getPrototypeOf(item);
    const plain = prototype === null || Object.getPrototypeOf(prototype) === null;
    if (tagOf(item) !== "Object") return `an instance of ${tagOf(item)}`;
    if (Symbol.iterator in item || Symbol.asyncIterator in item) return "an iterable that is no array";
    return !plain && Object.keys(item).length === 0 && `an instance of ${item.constructor?.name || "a class"} with no fields of its own`;
  }

  // stringify writes no BigInt, so one passes through it as a string that starts with this.
  const bigMark = `bigint${Math.random().toString(36).slice(2)}:`;

  // encode refuses what JSON.stringify would silently change into something else.
  function encode(what, value) {
    let text;
    try {
      text = stringify(value === undefined ? null : value, function (key, item) {
        const found = loss(item, typeof item === "object" ? Object.getOwnPropertyDescriptor(this, key)?.value : item);
        if (found) throw new TypeError(`it holds ${found}${key === "" ? "" : ` at ${stringify(key)}`}`);
        return typeof item === "bigint" ? `${bigMark}${item}` : item;
      })?.replace(new RegExp(`"${bigMark}(-?\\d+)"`, "g"), "$1");
    } catch (error) {
      throw new Failure("not_json", `${what} is not JSON: ${error.message}`);
    }
    const size = Buffer.byteLength(text ?? "null");
    if (run.max_message >= 0 && size > run.max_message) {
      throw new Failure("too_large", `${what} is ${size} bytes of JSON, above the limit of ${run.max_message}`);
    }
    return text ?? "null";
  }

  class ToolError extends Error {
    name = "ToolError";
  }

  const unanswered = new Map();
  const held = []; // calls beyond the window
  let lastID = 0;
  let reading = false;

  // advance reads only while an answer is due, so that the event loop can run dry.
  function advance() {
    while (held.length > 0 && unanswered.size < run.window) {
      const { name, args, settle } = held.shift();
      unanswered.set(++lastID, settle);
      send({ type: "call", id: lastID, name }, args);
    }
    if (reading || unanswered.size === 0) return;
    reading = true;
    read(FROM_HOST, chunk, 0, chunk.length, null, (error, n) => {
      if (ended) return;
      reading = false;
      for (const answer of receive(error ? 0 : n)) {
        unanswered.get(answer.id)(answer);
        unanswered.delete(answer.id);
      }
      advance();
    });
  }

  async function callTool(name, args) {
    if (typeof name !== "string" || name.length > 256) throw new TypeError("callTool: want a tool's name, then its arguments");
    try {
      args = encode(`the argument of ${name}`, args);
    } catch (error) {
      throw new ToolError(error.message);
    }
    const answer = await new Promise((settle) => {
      held.push({ name, args, settle });
      advance();
    });
    if ("error" in answer) throw new ToolError(answer.error);
    return answer.value;
  }

  function reportUsage(inputTokens, outputTokens) {
    if (![inputTokens, outputTokens].every((n) => Number.isSafeInteger(n) && n >= 0)) {
      throw new TypeError("reportUsage: want two whole numbers, 0 or more");
    }
    send({ type: "usage", input_tokens: inputTokens, output_tokens: outputTokens });
  }

  // The script is a file for as long as it loads, so that its imports are found
  // as those of any file in this folder are.
  let file;

  function store(source, extension) {
    const name = `.warmpool-${process.pid}-${Math.random().toString(36).slice(2)}${extension}`;
    const write = (folder) => fs.writeFileSync((file = `${folder}/${name}`), source, { flag: "wx" });
    try {
      write(process.cwd());
    } catch {
      write(require("os").tmpdir());
    }
    return require("url").pathToFileURL(file).href;
  }

  function discard() {
    try {
      unlinkSync(file);
    } catch {} // it is gone already
  }

  function stripTypes(source) {
    const { stripTypeScriptTypes } = require("module");
    const { emitWarning } = process;
    process.emitWarning = () => {}; // that this is experimental
    try {
      return stripTypeScriptTypes(source); // this keeps the line numbers
    } catch (error) {
      try {
        return stripTypeScriptTypes(source, { mode: "transform" }); // this knows enums
      } catch {
        throw error;
      }
    } finally {
      process.emitWarning = emitWarning;
    }
  }

  // notBody returns the syntax error that keeps source from being a function's body, if any.
  function notBody(source) {
    try {
      new (require("vm").Script)(`(async function (require, module, exports) {${source}\n})`).runInThisContext(); // bun parses only now; nothing is called
      return undefined;
    } catch (error) {
      return syntaxError(error);
    }
  }

  function syntaxError(error) {
    const [, line] = /^evalmachine\S*:(\d+)/.exec(error.stack) ?? [];
    error.stack = `${error.name}: ${error.message}\n    at ${run.name}${line ? `:${line}` : ""}`;
    return error;
  }

  const noEntryPoint = () =>
    new Failure("no_entry_point", "the script has no entry point: write `export default function (input) {…}`, or in JavaScript a body that reaches a `return`");

  function callEntry(entry) {
    if (typeof entry !== "function") throw noEntryPoint();
    return entry(run.input);
  }

  const load = (source, extension) => import(store(source, extension)).finally(discard);

  // runBody takes what the body returns. If that is nothing, it calls the function that the body has exported.
  async function runBody(source) {
    const wrapped = `module.exports = [require, async function (require, module, exports, $warmpoolEnd) {${source}\n;return $warmpoolEnd}];`;
    const [localRequire, body] = (await load(wrapped, ".cjs")).default;
    const module = { exports: {} };
    const noReturn = Symbol();
    const value = await body(localRequire, module, module.exports, noReturn);
    const entry = module.exports?.default ?? module.exports;
    return value === noReturn || (value === undefined && typeof entry === "function") ? callEntry(entry) : value;
  }

  async function runModule(source, extension, bodyError) {
    let started = false;
    // A module removes its own file first, in case it is killed while it loads.
    globalThis[Symbol.for("warmpool")] = () => {
      started = true;
      discard();
    };
    const loaded = await load(`globalThis[Symbol.for("warmpool")]();${source}`, extension).catch((error) => {
      // What is no module either gets the body's error: a module's would blame its return.
      throw started || !bodyError || /\b(import|export)\b/.test(bodyError.message) ? error : bodyError;
    });
    return callEntry(loaded.default);
  }

  async function main() {
    const source = run.source.replace(/^\uFEFF/, "").replace(/^#!/, "//");
    if (run.typescript) return process.versions.bun ? runModule(source, ".mts") : runModule(stripTypes(source), ".mjs");
    const bodyError = notBody(source);
    return bodyError ? runModule(source, ".mjs", bodyError) : runBody(source);
  }

  function end(message, payload) {
    if (ended) return;
    ended = true;
    discard();
    send(message, payload);
    // Exit once what was printed has left, whatever else is pending.
    const code = message.type === "return" ? 0 : 1;
    let streams = 2;
    for (const write of writers) write("", () => --streams || exit(code));
  }

  function fail(error) {
    const tidy = (text) => String(text).slice(0, 16 << 10).replace(/[^\s(']*\.warmpool-\d+-\w+\.[cm][jt]s/g, () => run.name);
    if (error instanceof Failure) return end({ type: "error", kind: error.kind, message: tidy(error.message) });
    // What bun throws for a bad import or bad syntax is no Error.
    if (!(error instanceof Error) && !["ResolveMessage", "BuildMessage"].includes(tagOf(error))) {
      return end({ type: "error", kind: "thrown", message: tidy(typeof error === "string" ? error : require("util").inspect(error)) });
    }
    const frames = tidy(error.stack ?? "").split("\n").filter((line) => !/^\s+at .*(\[eval\]|node:internal)/.test(line));
    return end({ type: "error", kind: "thrown", message: tidy(`${error.name}: ${error.message}`), stack: frames.join("\n") });
  }

  const runtime = process.versions.bun ? `bun ${process.versions.bun}` : `node ${process.versions.node}`;
  if (run.typescript && !process.versions.bun && !require("module").stripTypeScriptTypes) {
    fail(new Failure("no_typescript", `${runtime} cannot run TypeScript: choose an image with node 22.13 or later, or with bun`));
    return;
  }
  send({ type: "ready", runtime });
  Object.assign(globalThis, { input: run.input, callTool, reportUsage, ToolError });
  process.on("uncaughtException", fail).on("unhandledRejection", fail).on("exit", discard);
  process.on("beforeExit", () => fail(new Failure("never_settled", "the script waits for a promise that nothing is left to settle")));
  main().then((value) => end({ type: "return" }, encode("the script's value", value))).catch(fail);
})();
