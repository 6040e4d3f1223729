/* What a generated kernel, the runtime and Python share. runtime_types.py mirrors these structures.
 *
 * No system header is included, because reading those would take a good part of a kernel's compile time.
 */

#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define KM_INLINE static inline __attribute__((always_inline))
#define KM_RARELY(condition) __builtin_expect(condition, 0)

/* A pointer holds, above its address, the number of the region that it came from. So that follows it through any loop,
 * selection or call. The address is biased, so that an offset below zero does not borrow from that number.
 * Region 0 is for pointers that were made from integers. */
#define KM_REGION_SHIFT 52
#define KM_ADDRESS_BIAS (1LL << (KM_REGION_SHIFT - 1))

KM_INLINE i64 km_pointer(i64 address) { return address + KM_ADDRESS_BIAS; }
KM_INLINE i64 km_address(i64 pointer) { return (pointer & ((1LL << KM_REGION_SHIFT) - 1)) - KM_ADDRESS_BIAS; }

/* The memory of one tensor argument. */
typedef struct {
    i64 start, end;           /* of its whole storage */
    i64 view_start, view_end; /* an access outside these is a warning */
    i64 owner;                /* the first region with this storage, which holds the shadow for all of them */
    i64 unit;                 /* the bytes that one entry of the shadow stands for; 0 if races are not looked for */
    u32 *writers, *readers;   /* the shadow: the last program to write each unit, and the first to read it, from 1 */
    u8 *written_pages;        /* for sparse memory, an entry for each page; otherwise null */
} km_region;

#define KM_PAGE_SHIFT 12

enum km_event {
    KM_FINISHED,
    KM_PAUSED, /* `work_left` is used up. Give it more, and call km_run again. */
    KM_STRAY_LOAD,
    KM_STRAY_STORE,
    KM_STRAY_UPDATE,
    KM_FAILED_ASSERTION,
    KM_DEADLOCK,
    KM_OUT_OF_MEMORY,
    /* These are warnings. */
    KM_LOAD_AFTER_STORE,
    KM_STORE_AFTER_LOAD,
    KM_STORE_AFTER_STORE,
    KM_FALSE_ASSUMPTION,
    KM_OUTSIDE_VIEW,
};

typedef struct {
    i64 event, site, program, other_program, region, address, size;
} km_report;

#define KM_MAX_WARNINGS 16

typedef struct km_launch {
    void (*kernel)(struct km_launch *, const i64 *words, i32 x, i32 y, i32 z);
    const i64 *words; /* the arguments */
    km_region *regions;
    i64 region_count;
    i64 grid[3];
    i64 stack_bytes;
    i64 work_left;
    i64 started; /* the number of programs so far */
    i64 changes; /* counts the writes, to tell progress from a deadlock */
    km_report fault;
    km_report warnings[KM_MAX_WARNINGS];
    i64 warning_count;
    struct km_scheduler *scheduler;
} km_launch;

/* The addresses of a load or a store. Lane `j` of row `i` is at `starts[i] + j * steps[i]`. */
typedef struct {
    const i64 *starts, *steps; /* with a width of 1 there are no steps */
    i64 count, width, size;
    const u8 *mask; /* null if every lane is on */
} km_rows;

/* For Python. */
int km_run(km_launch *);
void km_release(km_launch *);

/* For kernels. */
void km_load(km_launch *, int site, void *data, const km_rows *);
void km_store(km_launch *, int site, const void *data, const km_rows *);
void *km_atomic(km_launch *, int site, i64 pointer, i64 size);
void km_synchronise(km_launch *);
void km_wait(km_launch *, int site);
void km_pause(km_launch *);
void km_fail_assertion(km_launch *, int site);
void km_false_assumption(km_launch *, int site);
void km_print(const char *format, ...);
void km_dot_f32(float *out, const float *a, const float *b, const float *c, int batch, int m, int n, int k);
void km_dot_f64(double *out, const double *a, const double *b, const double *c, int batch, int m, int n, int k);
void km_dot_i32(i32 *out, const i32 *a, const i32 *b, const i32 *c, int batch, int m, int n, int k);

/* Between the runtime's own files. */
i64 km_program_count(km_launch *);
i64 km_current_program(km_launch *);
int km_is_synchronised(km_launch *);
void km_stop(km_launch *, km_report) __attribute__((noreturn));
void km_warn(km_launch *, km_report);
void km_free_shadows(km_launch *);
