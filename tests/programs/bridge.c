#include <jni.h>

__attribute__((noinline)) static jlong in_c(unsigned long x) {
    for (int i = 0; i < 2000000; i++) x = x * x + (x >> 7) + i;
    return x;
}

JNIEXPORT jlong JNICALL Java_Bridge_crunch(JNIEnv *env, jclass bridge, jlong x) {
    jmethodID back = (*env)->GetStaticMethodID(env, bridge, "back", "(J)J");
    return 1 + (*env)->CallStaticLongMethod(env, bridge, back, in_c(x));
}
