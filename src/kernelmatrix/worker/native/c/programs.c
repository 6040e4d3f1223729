/* Running the programs of a launch.
 *
 * They run one after another, on a stack of their own: a fiber. So a launch can pause, and return to Python, at any
 * point. A program that waits for another keeps its fiber, and a new one runs the programs after it.
 */

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime.h"

#define MAX_FIBERS 4096        /* more programs than any GPU holds at once */
#define TURNS_PER_SWITCH 8     /* of a loop that may be waiting */
#define MAX_BUSY_SWITCHES 1024  /* that one program may pass up */
#define MAX_IDLE_SWITCHES 50000 /* with no write by any program */

typedef struct {
    ucontext_t context;
    void *stack;
    i64 program, busy_switches;
    int is_synchronised;
    int is_finished;
} fiber;

struct km_scheduler {
    ucontext_t python;
    fiber *fibers[MAX_FIBERS];
    int count, current;
    i64 turns, idle_switches, changes_seen;
};

static __thread km_launch *starting; /* makecontext can pass only integers */
/* One stack is kept from launch to launch, because touching new pages costs more than a small launch does. */
static __thread void *spare_stack;
static __thread i64 spare_stack_bytes;

static fiber *current(km_launch *launch) { return launch->scheduler->fibers[launch->scheduler->current]; }
i64 km_program_count(km_launch *launch) { return launch->grid[0] * launch->grid[1] * launch->grid[2]; }

i64 km_current_program(km_launch *launch) { return current(launch)->program; }
int km_is_synchronised(km_launch *launch) { return current(launch)->is_synchronised; }
void km_synchronise(km_launch *launch) { current(launch)->is_synchronised = 1; }

static void leave_fiber(km_launch *launch, i64 event) {
    launch->fault.event = event;
    swapcontext(&current(launch)->context, &launch->scheduler->python);
}

void km_pause(km_launch *launch) { leave_fiber(launch, KM_PAUSED); }

void km_stop(km_launch *launch, km_report fault) {
    launch->fault = fault;
    launch->fault.program = km_current_program(launch);
    leave_fiber(launch, fault.event);
    abort(); /* Python does not resume a launch after a fault */
}

/* Keep the first warning of each kind at each site. */
void km_warn(km_launch *launch, km_report warning) {
    for (int i = 0; i < launch->warning_count; i++)
        if (launch->warnings[i].event == warning.event && launch->warnings[i].site == warning.site) return;
    warning.program = km_current_program(launch);
    if (launch->warning_count < KM_MAX_WARNINGS) launch->warnings[launch->warning_count++] = warning;
}

void km_fail_assertion(km_launch *launch, int site) { km_stop(launch, (km_report){KM_FAILED_ASSERTION, site}); }
void km_false_assumption(km_launch *launch, int site) { km_warn(launch, (km_report){KM_FALSE_ASSUMPTION, site}); }

void km_print(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vdprintf(1, format, values);
    va_end(values);
}

/* The first axis changes fastest, as on a GPU. */
static void run_programs(void) {
    km_launch *launch = starting;
    fiber *self = current(launch);
    const i64 *grid = launch->grid;
    while (launch->started < km_program_count(launch)) {
        i64 program = self->program = launch->started++;
        self->is_synchronised = self->busy_switches = 0;
        launch->kernel(launch, launch->words, program % grid[0], program / grid[0] % grid[1], program / grid[0] / grid[1]);
        launch->changes++;
    }
    self->is_finished = 1;
    leave_fiber(launch, KM_FINISHED);
}

static void *take_stack(i64 bytes) {
    if (spare_stack && spare_stack_bytes == bytes) {
        void *stack = spare_stack;
        spare_stack = 0;
        return stack;
    }
    void *stack = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return stack == MAP_FAILED ? 0 : stack;
}

/* Add a fiber, and make it the current one. */
static int add_fiber(km_launch *launch) {
    struct km_scheduler *scheduler = launch->scheduler;
    fiber *added = calloc(1, sizeof(fiber));
    if (!added || !(added->stack = take_stack(launch->stack_bytes))) {
        free(added);
        return 0;
    }
    getcontext(&added->context);
    added->context.uc_stack = (stack_t){.ss_sp = added->stack, .ss_size = launch->stack_bytes};
    makecontext(&added->context, run_programs, 0);
    scheduler->current = scheduler->count;
    scheduler->fibers[scheduler->count++] = added;
    return 1;
}

/* Make the next fiber that is not finished the current one. Return 0 if there is none. */
static int choose_next_fiber(struct km_scheduler *scheduler) {
    for (int tried = 0; tried < scheduler->count; tried++) {
        scheduler->current = (scheduler->current + 1) % scheduler->count;
        if (!scheduler->fibers[scheduler->current]->is_finished) return 1;
    }
    return 0;
}

/* Called at each turn of a loop that watches memory. Now and then it lets the other programs run. */
void km_wait(km_launch *launch, int site) {
    struct km_scheduler *scheduler = launch->scheduler;
    if (++scheduler->turns % TURNS_PER_SWITCH) return;
    scheduler->idle_switches = launch->changes == scheduler->changes_seen ? scheduler->idle_switches + 1 : 0;
    scheduler->changes_seen = launch->changes;
    if (scheduler->idle_switches > MAX_IDLE_SWITCHES) km_stop(launch, (km_report){KM_DEADLOCK, site});
    /* A loop that writes is getting somewhere, unless it goes on and on: it may only be counting its turns. */
    fiber *self = current(launch);
    if (scheduler->idle_switches == 0 && ++self->busy_switches % MAX_BUSY_SWITCHES) return;

    int is_last = scheduler->current == scheduler->count - 1;
    int can_start_more = launch->started < km_program_count(launch) && scheduler->count < MAX_FIBERS;
    if (!is_last || !can_start_more || !add_fiber(launch)) choose_next_fiber(scheduler);
    starting = launch;
    swapcontext(&self->context, &current(launch)->context);
}

/* Start a launch, or go on with one that has paused. Return the event that ended this call. */
int km_run(km_launch *launch) {
    if (!launch->scheduler) {
        if (!(launch->scheduler = malloc(sizeof(struct km_scheduler)))) return KM_OUT_OF_MEMORY;
        struct km_scheduler *scheduler = launch->scheduler;
        scheduler->count = scheduler->turns = scheduler->idle_switches = scheduler->changes_seen = 0;
        if (!add_fiber(launch)) return KM_OUT_OF_MEMORY;
    }
    do {
        starting = launch;
        swapcontext(&launch->scheduler->python, &current(launch)->context);
    } while (launch->fault.event == KM_FINISHED && choose_next_fiber(launch->scheduler));
    return launch->fault.event;
}

/* Free all that a launch holds, whether or not it has finished. */
void km_release(km_launch *launch) {
    km_free_shadows(launch);
    for (int i = 0; launch->scheduler && i < launch->scheduler->count; i++) {
        if (spare_stack) munmap(spare_stack, spare_stack_bytes);
        spare_stack = launch->scheduler->fibers[i]->stack;
        spare_stack_bytes = launch->stack_bytes;
        free(launch->scheduler->fibers[i]);
    }
    free(launch->scheduler);
    launch->scheduler = 0;
}
