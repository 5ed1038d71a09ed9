"""What profiling costs Java and Node once they are warm. usage: runtimes.py [slowdown] [memory]"""

import shutil
import subprocess
import sys
import time

from harness import (
    PROGRAMS,
    WATTLINE,
    compile_c,
    cpu_s,
    isolated_machine,
    memory_mb,
    printed,
    report_ratios,
    rounds,
)

ROUNDS = 11

# Each prints the seconds that its rounds take, after as many again to warm up.
JAVA = """
import java.util.*;
import java.util.stream.*;

public class Work {
    static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

    static long words() {
        return IntStream.range(0, 60_000).mapToObj(i -> Integer.toString(i * 7919 % 5003, 36))
            .collect(Collectors.groupingBy(word -> word, TreeMap::new, Collectors.counting()))
            .size();
    }

    public static void main(String[] arguments) {
        int rounds = Integer.parseInt(arguments[1]);
        long total = 0, began = 0;
        for (int round = 0; round < 2 * rounds; round++) {
            if (round == rounds) began = System.nanoTime();
            total += arguments[0].equals("calls") ? fib(32) : words();
        }
        if (total > 0) System.out.println((System.nanoTime() - began) / 1e9);
    }
}
"""
JAVASCRIPT = """
const fib = (n) => (n < 2 ? n : fib(n - 1) + fib(n - 2));
function words() {
  const counts = new Map();
  Array.from({ length: 60000 }, (_, i) => ((i * 7919) % 5003).toString(36))
    .forEach((word) => counts.set(word, (counts.get(word) ?? 0) + 1));
  return JSON.stringify([...counts].sort()).length;
}
const rounds = Number(process.argv[3]);
let total = 0, began = 0;
for (let round = 0; round < 2 * rounds; round++) {
  if (round === rounds) began = performance.now();
  total += process.argv[2] === "calls" ? fib(30) : words();
}
if (total > 0) console.log((performance.now() - began) / 1000);
"""


def runtimes(folder):
    found = {}
    if shutil.which("javac"):
        (folder / "Work.java").write_text(JAVA)
        subprocess.run(["javac", "Work.java"], check=True)
        found["Java"] = ["java", "-cp", str(folder), "Work"]
    if shutil.which("node"):
        (folder / "work.cjs").write_text(JAVASCRIPT)
        found["Node"] = ["node", "work.cjs"]
    return found


def slowdown(folder):
    profile = [WATTLINE, "profile", "-q", "--"]
    no_perf = [compile_c(PROGRAMS / "ordinary.c", folder), "--no-perf"]
    for name, runtime in runtimes(folder).items():
        for work in ("calls", "words"):
            program = [*runtime, work, 100]
            commands = {
                "alone": program,
                "alone again": program,
                "wattline profile": [*profile, *program],
                "wattline profile, perf refused": [*no_perf, *profile, *program],
            }
            report_ratios(f"Slow-down, {name} {work}", rounds(commands, printed, ROUNDS))


def memory(folder):
    print("The recorder while profiling, after 10, 20 and 40 s:")
    for name, runtime in runtimes(folder).items():
        with subprocess.Popen([WATTLINE, "profile", "-q", "--", *runtime, "words", "99999"]) as run:
            readings = []
            for pause in (10, 10, 20):
                time.sleep(pause)
                readings.append((memory_mb(run.pid), cpu_s(run.pid)))
            run.terminate()
        sizes = " / ".join(f"{size:.1f}" for size, _ in readings)
        print(f"  {name}: {sizes} MB, {(readings[2][1] - readings[0][1]) / 30:.1%} of a core")


with isolated_machine() as scratch:
    for part in sys.argv[1:] or ("slowdown", "memory"):
        globals()[part](scratch)
