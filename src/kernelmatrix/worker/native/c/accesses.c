/* Loads, stores and atomics, checked against the bounds of their argument and for races between programs. */

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime.h"

#define LOWEST_ADDRESS 65536      /* nothing is mapped below it */
#define SMALL_SHADOW_BYTES 262144 /* up to which malloc is quicker than new pages */
#define DENSE_BYTES_PER_PROGRAM 262144

/* Lanes that are all on, and evenly spaced. */
typedef struct {
    i64 pointer, step, count, size;
    char *data; /* the values, one after another */
} run;

/* What one load or store shares among its runs. */
typedef struct {
    km_launch *launch;
    int site;
    int is_store;
    u32 program; /* from 1, as in a shadow */
} access;

static int holds(const km_region *region, i64 address, i64 size) {
    return region->start <= address && address <= region->end - size;
}

/* Return the region that a pointer belongs to. One that was made from an integer belongs to the one that it is in. */
static i64 region_of(km_launch *launch, i64 pointer) {
    i64 number = pointer >> KM_REGION_SHIFT;
    if (number > 0 && number < launch->region_count) return number;
    for (i64 i = 1; number == 0 && i < launch->region_count; i++)
        if (holds(&launch->regions[i], km_address(pointer), 1)) return i;
    return 0;
}

/* Whether a lane is in its region. Memory outside all arguments is trusted, if an integer named it. */
static int is_in_bounds(km_launch *launch, i64 region, i64 pointer, i64 size) {
    if (region) return holds(&launch->regions[region], km_address(pointer), size);
    return pointer >> KM_REGION_SHIFT == 0 && km_address(pointer) >= LOWEST_ADDRESS;
}

/* Stop the launch if any lane is out of bounds, and warn if one is outside its view. Return their region. */
KM_INLINE i64 check_bounds(km_launch *launch, int site, int fault, run lanes) {
    i64 number = region_of(launch, lanes.pointer), last = lanes.pointer + (lanes.count - 1) * lanes.step;
    const km_region *region = &launch->regions[number];
    i64 lowest = km_address(lanes.step < 0 ? last : lanes.pointer), highest = km_address(lanes.step < 0 ? lanes.pointer : last);
    if (number && region->view_start <= lowest && lowest <= highest && highest + lanes.size <= region->view_end) return number;

    for (i64 i = 0, pointer = lanes.pointer; i < lanes.count; i++, pointer += lanes.step) {
        i64 address = km_address(pointer);
        km_report report = {fault, site, .region = number, .address = address, .size = lanes.size};
        if (!is_in_bounds(launch, number, pointer, lanes.size)) km_stop(launch, report);
        report.event = KM_OUTSIDE_VIEW;
        int is_outside_view = address < region->view_start || address + lanes.size > region->view_end;
        if (pointer >> KM_REGION_SHIFT && is_outside_view) km_warn(launch, report);
    }
    return number;
}

static i64 shadow_bytes(const km_region *region) { return ((region->end - region->start) / region->unit + 1) * sizeof(u32); }

/* A large shadow costs only the pages that are touched. */
static u32 *new_shadow(km_launch *launch, const km_region *region) {
    i64 bytes = shadow_bytes(region);
    void *shadow = bytes <= SMALL_SHADOW_BYTES ? calloc(1, bytes)
        : mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!shadow || shadow == MAP_FAILED) km_stop(launch, (km_report){KM_OUT_OF_MEMORY});
    /* If the programs are likely to touch most of it, huge pages save most of the faults. */
    int is_dense = !region->written_pages && bytes / DENSE_BYTES_PER_PROGRAM <= km_program_count(launch);
    if (bytes > SMALL_SHADOW_BYTES && is_dense) madvise(shadow, bytes, MADV_HUGEPAGE);
    return shadow;
}

static void free_shadow(const km_region *region, u32 *shadow) {
    if (!shadow) return;
    if (shadow_bytes(region) <= SMALL_SHADOW_BYTES) free(shadow);
    else munmap(shadow, shadow_bytes(region));
}

void km_free_shadows(km_launch *launch) {
    for (km_region *region = launch->regions; region < launch->regions + launch->region_count; region++) {
        free_shadow(region, region->writers);
        free_shadow(region, region->readers);
    }
}

KM_INLINE int has_another_program(const u32 *shadow, i64 step, i64 count, u32 program) {
    int found = 0;
    for (i64 i = 0; i < count; i++) found |= (shadow[i * step] != 0) & (shadow[i * step] != program);
    return found;
}

/* Warn of the first lane that another program has touched. A store of the value that is there already is harmless. */
static void report_race(access how, run lanes, i64 region, const u32 *shadow, i64 step, int event) {
    if (km_is_synchronised(how.launch)) return;
    for (i64 i = 0; i < lanes.count; i++) {
        i64 address = km_address(lanes.pointer) + i * lanes.step, other = shadow[i * step];
        if (other == 0 || other == how.program) continue;
        if (how.is_store && memcmp((void *)address, lanes.data + i * lanes.size, lanes.size) == 0) continue;
        km_warn(how.launch, (km_report){event, how.site, 0, other - 1, region, address, lanes.size});
        return;
    }
}

/* `first` and `step` are in entries of the shadow. */
KM_INLINE void update_shadow(access how, run lanes, i64 region, km_region *owner, i64 first, i64 step) {
    if (owner->writers && has_another_program(owner->writers + first, step, lanes.count, how.program))
        report_race(how, lanes, region, owner->writers + first, step, how.is_store ? KM_STORE_AFTER_STORE : KM_LOAD_AFTER_STORE);
    if (how.is_store) {
        if (owner->readers && has_another_program(owner->readers + first, step, lanes.count, how.program))
            report_race(how, lanes, region, owner->readers + first, step, KM_STORE_AFTER_LOAD);
        if (!owner->writers) owner->writers = new_shadow(how.launch, owner);
        u32 *writers = owner->writers + first;
        for (i64 i = 0; i < lanes.count; i++) writers[i * step] = how.program;
    } else {
        /* Programs run in order, so if any other program has read a place, the first reader is such a one. */
        if (!owner->readers) owner->readers = new_shadow(how.launch, owner);
        u32 *readers = owner->readers + first;
        for (i64 i = 0; i < lanes.count; i++) readers[i * step] = readers[i * step] ? readers[i * step] : how.program;
    }
}

static void check_races(access how, run lanes, i64 region) {
    km_region *owner = &how.launch->regions[how.launch->regions[region].owner];
    /* Programs may rightly share one unit if they access it through a narrower type. */
    if (lanes.size < owner->unit) return;
    int shift = __builtin_ctzll(owner->unit);
    i64 first = (km_address(lanes.pointer) - owner->start) >> shift;
    if (lanes.step == owner->unit) update_shadow(how, lanes, region, owner, first, 1); /* which vectorises */
    else update_shadow(how, lanes, region, owner, first, lanes.step >> shift);
}

KM_INLINE void copy_lanes(char *to, i64 to_step, const char *from, i64 from_step, i64 count, i64 size) {
    for (i64 i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

static void copy(char *to, i64 to_step, const char *from, i64 from_step, i64 count, i64 size) {
    if (to_step == size && from_step == size && count > 1) memcpy(to, from, count * size);
    else if (size == 1) copy_lanes(to, to_step, from, from_step, count, 1);
    else if (size == 2) copy_lanes(to, to_step, from, from_step, count, 2);
    else if (size == 4) copy_lanes(to, to_step, from, from_step, count, 4);
    else copy_lanes(to, to_step, from, from_step, count, 8);
}

static void mark_pages(const km_region *region, run lanes) {
    i64 offset = km_address(lanes.pointer) - region->start;
    for (i64 i = 0; i < lanes.count; i++) region->written_pages[(offset + i * lanes.step) >> KM_PAGE_SHIFT] = 1;
}

KM_INLINE void access_run(access how, run lanes) {
    km_region *regions = how.launch->regions;
    i64 region = check_bounds(how.launch, how.site, how.is_store ? KM_STRAY_STORE : KM_STRAY_LOAD, lanes);
    if (regions[regions[region].owner].unit) check_races(how, lanes, region);
    if (how.is_store && KM_RARELY(regions[region].written_pages != 0)) mark_pages(&regions[region], lanes);
    char *memory = (char *)km_address(lanes.pointer);
    if (how.is_store) copy(memory, lanes.step, lanes.data, lanes.size, lanes.count, lanes.size);
    else copy(lanes.data, lanes.size, memory, lanes.step, lanes.count, lanes.size);
}

/* Return the first lane from `start` on whose mask is `value`, or else `end`. */
KM_INLINE i64 find_lane(const u8 *mask, int value, i64 start, i64 end) {
    if (!mask) return value ? start : end;
    const u8 *found = memchr(mask + start, value, end - start);
    return found ? found - mask : end;
}

/* Access each stretch of lanes that are on. With an address for every lane, join those that are neighbours. */
KM_INLINE void access_rows(access how, char *data, const km_rows *rows) {
    i64 size = rows->size, total = rows->count * rows->width;
    for (i64 lane = find_lane(rows->mask, 1, 0, total); lane < total; lane = find_lane(rows->mask, 1, lane, total)) {
        i64 end = find_lane(rows->mask, 0, lane, total), count;
        for (; lane < end; lane += count) {
            if (rows->steps) {
                i64 row = lane >> __builtin_ctzll(rows->width), column = lane & (rows->width - 1), step = rows->steps[row];
                count = end - lane < rows->width - column ? end - lane : rows->width - column;
                access_run(how, (run){rows->starts[row] + column * step, step, count, size, data + lane * size});
            } else {
                const i64 *pointers = rows->starts + lane;
                for (count = 1; lane + count < end && pointers[count] == pointers[0] + count * size;) count++;
                access_run(how, (run){pointers[0], size, count, size, data + lane * size});
            }
        }
    }
}

void km_load(km_launch *launch, int site, void *data, const km_rows *rows) {
    access_rows((access){launch, site, 0, km_current_program(launch) + 1}, data, rows);
}

void km_store(km_launch *launch, int site, const void *data, const km_rows *rows) {
    launch->changes++;
    access_rows((access){launch, site, 1, km_current_program(launch) + 1}, (char *)data, rows);
}

/* Return the place that an atomic may update. Atomics never race, so they leave the shadow alone. */
void *km_atomic(km_launch *launch, int site, i64 pointer, i64 size) {
    run lane = {pointer, size, 1, size};
    const km_region *region = &launch->regions[check_bounds(launch, site, KM_STRAY_UPDATE, lane)];
    if (region->written_pages) mark_pages(region, lane);
    return (void *)km_address(pointer);
}
