/* A stand-in for libnvidia-ml.so.1, with the signatures and error codes of nvml.h.
 *
 * FAKE_GPUS         how many; GPU n draws FAKE_IDLE_W (100) and its UUID is GPU-n0000
 * FAKE_ENERGY_ERROR what the energy counter answers instead of a value
 * FAKE_POWER_W      what the power reading says, if not the truth
 * FAKE_REFUSED      the GPU whose handle is refused
 * FAKE_USERS        a file of "pid utilisation watts" lines: who is using GPU 0 just now
 * FAKE_HANG_AFTER_S when readings stop returning */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { OK, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, TOO_SMALL, MIG = 1000 };
typedef struct { unsigned pid; unsigned long long time; unsigned sm, memory, encoder, decoder; } Use;

static double setting(const char *name, double otherwise) {
    return getenv(name) ? atof(getenv(name)) : otherwise;
}

static double seconds(void) {
    static double began;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double time = now.tv_sec + now.tv_nsec / 1e9;
    began = began ? began : time;
    if (time - began > setting("FAKE_HANG_AFTER_S", 1e9)) sleep(1000);
    return time - began;
}

static unsigned users(long gpu, Use *found, double *watts) {
    FILE *file = gpu == 1 && getenv("FAKE_USERS") ? fopen(getenv("FAKE_USERS"), "r") : 0;
    unsigned count = 0;
    *watts = setting("FAKE_IDLE_W", 100);
    for (double own; file && fscanf(file, "%u %u %lf", &found[count].pid, &found[count].sm, &own) == 3;) {
        *watts += own;
        found[count++].time = 1 + seconds() * 1e6;
    }
    if (file) fclose(file);
    return count;
}

int nvmlInitWithFlags(unsigned flags) { return setting("FAKE_INIT_ERROR", OK); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "an error"; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = setting("FAKE_GPUS", 1), OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu) {
    return *gpu = index + 1, index == setting("FAKE_REFUSED", -1) ? NO_PERMISSION : OK;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, long *gpu) {
    return *gpu = MIG, strcmp(uuid, "MIG-abc") ? NOT_FOUND : OK;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(long mig, long *gpu) { return *gpu = 2, OK; }
int nvmlDeviceGetUUID(long gpu, char *text, unsigned size) { return sprintf(text, "GPU-%ld0000", gpu - 1), OK; }

int nvmlDeviceGetTotalEnergyConsumption(long gpu, unsigned long long *millijoules) {
    static double joules[64], read_at[64], shown[64], shown_at[64];
    Use found[16];
    double watts, now = seconds();
    users(gpu, found, &watts);
    joules[gpu] += watts * (now - read_at[gpu]);
    read_at[gpu] = now;
    if (now - shown_at[gpu] >= 0.02) shown[gpu] = joules[gpu], shown_at[gpu] = now;
    *millijoules = 5000000 + shown[gpu] * 1000;
    return setting("FAKE_ENERGY_ERROR", OK);
}

int nvmlDeviceGetPowerUsage(long gpu, unsigned *milliwatts) {
    Use found[16];
    double watts;
    seconds();
    users(gpu, found, &watts);
    return *milliwatts = setting("FAKE_POWER_W", watts) * 1000, setting("FAKE_POWER_ERROR", OK);
}

int nvmlDeviceGetUtilizationRates(long gpu, unsigned *rates) {
    Use found[16];
    double watts;
    rates[0] = users(gpu, found, &watts) ? 100 : 0;
    return getenv("FAKE_USERS") ? OK : NOT_SUPPORTED;
}

int nvmlDeviceGetProcessUtilization(long gpu, Use *out, unsigned *size, unsigned long long since) {
    Use found[16] = {0};
    double watts;
    if (!getenv("FAKE_USERS")) return NOT_SUPPORTED;
    if (!out) return *size = 16, TOO_SMALL;
    *size = users(gpu, found, &watts);
    memcpy(out, found, *size * sizeof *found);
    return *size ? OK : NOT_FOUND;
}
