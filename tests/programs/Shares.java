package demo;

import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Spends 3 parts of its CPU time in hot() and 1 in warm(), beside a thread that sleeps. */
public class Shares {
    static volatile Object kept;

    static long hot(long x) {
        for (int i = 0; i < 3_000_000; i++) x = x * x + (x >>> 7) + i; // the hot line
        return x;
    }

    static long warm(long x) {
        for (int i = 0; i < 1_000_000; i++) x = x * x + (x >>> 7) + i; // the warm line
        return x;
    }

    static long both(long x) {
        x = hot(x); // calls hot
        return warm(x);
    }

    static class Litter {
        static void drop() {
            List<int[]> live = new ArrayList<>();
            for (int i = 0; i < 400_000; i++) live.add(new int[4]);
            kept = live;
            System.gc();
        }
    }

    static long fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2);
    }

    static long deep(int n, long x) {
        return n == 0 ? hot(x) : deep(n - 1, x) + 1;
    }

    static void nap() {
        try {
            Thread.sleep(1_000_000);
        } catch (InterruptedException ended) {
            return;
        }
    }

    /** usage: WORK CPU_SECONDS [STATUS] */
    public static void main(String[] arguments) {
        Thread sleeper = new Thread(Shares::nap, "sleeper");
        sleeper.setDaemon(true);
        sleeper.start();
        long x = 1;
        OperatingSystemMXBean system =
            ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        long end = system.getProcessCpuTime() + (long) (Double.parseDouble(arguments[1]) * 1e9);
        System.out.println("started");
        while (system.getProcessCpuTime() < end) {
            switch (arguments[0]) {
                case "litter": Litter.drop(); break;
                case "calls": x += fib(25); break;
                case "deep": x = deep(300, x); break;
                default: x = both(x);
            }
        }
        kept = x;
        System.err.println("done");
        if (arguments.length > 2) Runtime.getRuntime().halt(Integer.parseInt(arguments[2]));
    }
}
