// Spends 3 parts of its CPU time in hot() and 1 in warm(). usage: WORK CPU_SECONDS [STATUS]
const { execFileSync } = require("child_process");
const { Worker, isMainThread, workerData } = require("worker_threads");

function hot(x) {
  for (let i = 0; i < 3e6; i++) x = (Math.imul(x, x) + (x >>> 7) + i) | 0; // the hot line
  return x;
}

function warm(x) {
  for (let i = 0; i < 1e6; i++) x = (Math.imul(x, x) + (x >>> 7) + i) | 0; // the warm line
  return x;
}

function both(x) {
  x = hot(x); // calls hot
  return warm(x);
}

function litter() {
  globalThis.kept = Array.from({ length: 2e5 }, (_, i) => ({ i }));
}

function fib(n) {
  return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

const text = JSON.stringify(Array.from({ length: 2e4 }, (_, i) => i / 7));
function parse() {
  return JSON.parse(text).length; // the parsing line
}

function nap() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
}

const [work, seconds, ending] = isMainThread ? process.argv.slice(2) : workerData;
if (work === "family") {
  const worker = new Worker(__filename, { workerData: ["calls", 1000] });
  nap();
  execFileSync(process.execPath, [__filename, "shares", seconds], { stdio: "ignore" });
  worker.terminate();
} else {
  console.log("started");
  const step = { shares: both, litter, parse, calls: () => fib(25) }[work];
  const used = () => process.cpuUsage().user / 1e6;
  // On a busy machine, asking for CPU time is where a thread gets preempted, so it is asked seldom.
  for (let x = 1, end = used() + Number(seconds); used() < end; ) {
    for (const until = Date.now() + 50; Date.now() < until; ) x = step(x);
  }
  console.error("done");
  if (ending) process.exit(Number(ending));
}
