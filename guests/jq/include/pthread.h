// There is one thread, so a key is simply the place of its value.
#pragma once

typedef void *pthread_key_t;
typedef int pthread_once_t;

#define PTHREAD_ONCE_INIT 0
#define pthread_once(done, init) (*(done) ? 0 : (*(done) = 1, (init)(), 0))
#define pthread_key_create(key, drop) ((*(key) = calloc(1, sizeof(void *))) == NULL)
#define pthread_getspecific(key) (*(void **)(key))
#define pthread_setspecific(key, value) (*(void **)(key) = (value), 0)
