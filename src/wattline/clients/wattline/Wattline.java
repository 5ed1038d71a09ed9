package wattline;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.HashMap;
import java.util.Map;

/**
 * Region marks for wattline. They do nothing unless wattline is recording.
 *
 * <pre>try (Wattline.Region region = Wattline.region("solve")) { ... }</pre>
 */
public final class Wattline {
    private static final int BEGIN = 3, FAMILY = 4, END = 8;
    private static final String FOLDER = System.getenv("WATTLINE_MARKS");
    private static final boolean ON = FOLDER != null && !FOLDER.isEmpty();
    private static final ThreadLocal<Writer> WRITER = ThreadLocal.withInitial(Writer::new);

    /** An open region. Close it on the thread that opened it. */
    public interface Region extends AutoCloseable {
        @Override
        void close();
    }

    private Wattline() {}

    public static void begin(String name) {
        mark(name, BEGIN);
    }

    public static void end(String name) {
        mark(name, BEGIN | END);
    }

    public static Region region(String name) {
        begin(name);
        return () -> end(name);
    }

    /** Charged for every thread and child of the process, as around a parallel stream. */
    public static Region processRegion(String name) {
        mark(name, BEGIN | FAMILY);
        return () -> mark(name, BEGIN | FAMILY | END);
    }

    /** The time until {@link #resume} is left out of the whole recording. */
    public static void pause() {
        setPaused(BEGIN);
    }

    public static void resume() {
        setPaused(BEGIN | END);
    }

    private static void mark(String name, int flags) {
        if (ON) WRITER.get().mark(String.valueOf(name), flags);
    }

    private static void setPaused(int flags) {
        ByteBuffer record = ByteBuffer.allocate(16).order(ByteOrder.LITTLE_ENDIAN);
        record.putLong(System.nanoTime()).putInt(0).putInt(flags);
        if (ON) append(FOLDER + "/pauses", record.array());
    }

    private static void append(String path, byte[] data) {
        try (FileOutputStream file = new FileOutputStream(path, true)) {
            file.write(data);
        } catch (IOException recorderHasGone) {
            // A mark must never harm the program.
        }
    }

    private static final class Writer {
        private final Map<String, Integer> numbers = new HashMap<>();
        private ByteBuffer marks = ByteBuffer.allocate(0);
        private String stem;
        private int thread, files, names;
        private boolean failed;

        void mark(String name, int flags) {
            if (failed || (!marks.hasRemaining() && !nextFile())) return;
            Integer number = numbers.get(name);
            if (number == null) {
                if (numbers.size() > 4096) numbers.clear();
                numbers.put(name, number = ++names);
                String text = name.substring(0, Math.min(name.length(), 1024)).replace('\0', '?');
                append(stem + ".names", (number + " " + text + "\0").getBytes(StandardCharsets.UTF_8));
            }
            marks.putLong(System.nanoTime()).putLong((long) (number << 4 | flags) << 32 | thread);
        }

        private boolean nextFile() {
            // Mapping a file fails on a thread that has been interrupted.
            boolean interrupted = Thread.interrupted();
            try {
                if (stem == null) {
                    String task = Files.readSymbolicLink(Paths.get("/proc/thread-self")).toString();
                    thread = Integer.parseInt(task.substring(task.lastIndexOf('/') + 1));
                    stem = FOLDER + "/" + System.nanoTime() + "-" + thread;
                }
                int size = 4096 << Math.min(3 * files, 8);
                try (RandomAccessFile file = new RandomAccessFile(stem + "." + files++ + ".marks", "rw")) {
                    file.write(new byte[size]); // a mapped page must not find the disk full
                    marks = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, size);
                    marks.order(ByteOrder.LITTLE_ENDIAN);
                }
            } catch (IOException | RuntimeException error) {
                failed = true;
                append(FOLDER + "/lost", new byte[0]);
            } finally {
                if (interrupted) Thread.currentThread().interrupt();
            }
            return !failed;
        }
    }
}
