/** Java calls C, which calls back into Java. */
public class Bridge {
    static native long crunch(long x);

    static long back(long x) {
        for (int i = 0; i < 2_000_000; i++) x = x * x + (x >>> 7) + i;
        return x;
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int i = 0; i < 60; i++) crunch(i);
    }
}
