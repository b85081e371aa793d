/* A stand-in libnvidia-ml. Its GPUs live in a file that a test maps and changes while the
 * library is in use. With -DDRIVER_470 it lacks the functions that driver 470 lacks. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <errno.h>
#include <fcntl.h>
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

enum { MAX_GPUS = 64, MAX_PROCESSES = 8, MAX_EVENTS = 16, MAX_INSTANCES = 7, MAX_LIMITS = 256, UNSUPPORTED = -1 };

enum { COMPUTE, GRAPHICS, COMPUTE_AND_GRAPHICS, MPS_CLIENT };
/* A reading of utilisation covers a sixth of a second, and the buffers keep the last hundred. */
enum { SAMPLE_US = 1000000 / 6, BUFFERED_SAMPLES = 100 };

/* These mirror the Go types of the same names in the directory above. */
struct process_list { int64_t pids[MAX_PROCESSES], bytes[MAX_PROCESSES], kinds[MAX_PROCESSES]; };
struct instance {
  char profile[32], uuid[48];
  int64_t present, error, gpu_instance, compute_instance, total, used, utilization;
  struct process_list processes;
};
struct limit { int64_t card, soft, hard; char cgroup[512]; };
struct card {
  char name[96], uuid[48];
  int64_t lost, device_minor, numa_node, pcie_switch, nvlink_peer, nvswitch_links;
  int64_t major, minor, cores, clock_mhz, display, ecc, total, reserved, used;
  int64_t mig, compute_mode, utilization, celsius, milliwatts, millijoules;
  int64_t remap_failed, uncorrected_ecc, recovery_action;
  struct process_list processes;
  int64_t failing, fabric_state, fabric_status, more_numa_nodes;
  int64_t bus, clock_reasons, memory_utilization, encoder_utilization, decoder_utilization, no_sample_buffer, work_ms, cycle_ms, side_error;
  struct instance instances[MAX_INSTANCES];
  int64_t partitionings;
};
struct host {
  char driver[80], error_text[2000];
  int64_t cuda_version, count, init_error, init_ms, hang, crash, calls, inits, events_raised;
  struct { int64_t card, xid, gpu_instance, compute_instance; } events[MAX_EVENTS];
  struct card cards[MAX_GPUS];
  int64_t limit_error, limits_set;
  struct limit limits[MAX_LIMITS];
};

static struct host *host;
static int64_t events_seen;
static unsigned long long event_types[MAX_GPUS];
/* By device minor: the cards that this process's cgroup keeps it from, which the driver does not list. */
static char denied[MAX_GPUS];

static void enter(void) {
  host->calls++;
  if (host->crash) abort();
  while (*(volatile int64_t *)&host->hang == 1) usleep(5000);
  if (host->hang == 2) for (;;) pause();
}

/* A handle points to a card, or to an instance inside one. */
static void *target_of(nvmlDevice_t device) {
  void *target;
  memcpy(&target, &device, sizeof target);
  return target;
}
static struct card *card_of(nvmlDevice_t device) { return &host->cards[((char *)target_of(device) - (char *)host->cards) / sizeof(struct card)]; }
static struct instance *instance_of(nvmlDevice_t device) { return target_of(device) == card_of(device) ? NULL : target_of(device); }

static int64_t bytes_of(const struct process_list *list) {
  int64_t sum = 0;
  for (int i = 0; i < MAX_PROCESSES; i++) sum += list->pids[i] ? list->bytes[i] : 0;
  return sum;
}

static int64_t used_on(const struct card *card) {
  int64_t sum = card->used + bytes_of(&card->processes);
  for (int i = 0; card->mig == 1 && i < MAX_INSTANCES; i++) sum += card->instances[i].present ? bytes_of(&card->instances[i].processes) : 0;
  return sum;
}

/* The compute instances of a GPU instance all show its memory. */
static int64_t used_in(const struct card *card, const struct instance *instance) {
  int64_t sum = instance->used;
  for (const struct instance *other = card->instances; other < card->instances + MAX_INSTANCES; other++)
    sum += other->present && other->gpu_instance == instance->gpu_instance ? bytes_of(&other->processes) : 0;
  return sum;
}

static int64_t now_us(void) {
  struct timeval now;
  gettimeofday(&now, NULL);
  return now.tv_sec * 1000000LL + now.tv_usec;
}

/* The time for which a card that works in cycles has done so, from the epoch on. */
static int64_t worked_us(const struct card *card, int64_t at) {
  int64_t cycle = card->cycle_ms * 1000, work = card->work_ms * 1000;
  return cycle ? at / cycle * work + (at % cycle < work ? at % cycle : work) : at;
}

static int64_t mean_of(const struct card *card, int64_t percent, int64_t from, int64_t to) {
  return percent == UNSUPPORTED ? percent : percent * (worked_us(card, to) - worked_us(card, from)) / (to - from);
}

static int64_t lately(const struct card *card, int64_t percent) {
  int64_t now = now_us();
  return mean_of(card, percent, now - SAMPLE_US, now);
}

#define CARD struct card *card = card_of(device); enter(); if (card->lost) return card->lost; if (instance_of(device)) return NVML_ERROR_INVALID_ARGUMENT
#define CARD_OR_INSTANCE struct card *card = card_of(device); struct instance *instance = instance_of(device); enter(); \
  if (card->lost) return card->lost; \
  if (instance && (card->mig != 1 || !instance->present)) return NVML_ERROR_INVALID_ARGUMENT; \
  if (instance && instance->error) return instance->error
#define INSTANCE CARD_OR_INSTANCE; if (!instance) return NVML_ERROR_NOT_SUPPORTED
#define SENSOR CARD; if (card->failing) return card->failing
#define SIDE CARD; if (card->side_error) return card->side_error
#define GIVE(out, value) if ((value) == UNSUPPORTED) return NVML_ERROR_NOT_SUPPORTED; *(out) = (value); return NVML_SUCCESS
#define TEXT(value) snprintf(out, size, "%.*s", (int)sizeof(value), value); return NVML_SUCCESS
#define GETTER(function, type, value) nvmlReturn_t function(nvmlDevice_t device, type *out) { CARD; GIVE(out, value); }
#define UNLESS_MIG(value) (card->mig == 1 ? UNSUPPORTED : (value))

nvmlReturn_t nvmlInit_v2(void) {
  if (!host) {
    const char *path = getenv("STANDIN_NVML");
    int file = open(path ? path : "/etc/gpusensor/standin", O_RDWR);
    if (file < 0) return NVML_ERROR_DRIVER_NOT_LOADED;
    host = mmap(NULL, sizeof *host, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
  }
  for (int i = 0; i < host->count; i++) {
    char node[32];
    int minor = host->cards[i].device_minor & (MAX_GPUS - 1);
    snprintf(node, sizeof node, "/dev/nvidia%d", minor);
    denied[minor] = access(node, R_OK) && errno == EPERM;
  }
  host->inits++;
  events_seen = host->events_raised;
  if (host->init_ms) usleep(host->init_ms * 1000);
  enter();
  return host->init_error;
}
nvmlReturn_t nvmlInit(void) { return nvmlInit_v2(); }
nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

const char *nvmlErrorString(nvmlReturn_t code) {
  if (host && host->error_text[0]) return host->error_text;
  switch (code) {
  case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
  case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
  case NVML_ERROR_RESET_REQUIRED: return "GPU requires reset";
  case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
  default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned size) { enter(); TEXT(host->driver); }
nvmlReturn_t nvmlSystemGetNVMLVersion(char *out, unsigned size) { enter(); TEXT(host->driver); }
nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *out) { enter(); GIVE(out, host->cuda_version); }

static int is_listed(const struct card *card) { return !denied[card->device_minor & (MAX_GPUS - 1)]; }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) {
  enter();
  *out = 0;
  for (int i = 0; i < host->count; i++) *out += is_listed(&host->cards[i]);
  return host->init_error;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
  struct card *card = host->cards;
  while (!is_listed(card) || index--) card++;
  enter();
  memcpy(out, &card, sizeof card);
  return card->lost;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out) {
  CARD;
  if (card->mig != 1) return NVML_ERROR_NOT_SUPPORTED;
  if (index >= MAX_INSTANCES) return NVML_ERROR_INVALID_ARGUMENT;
  struct instance *instance = &card->instances[index];
  if (!instance->present) return NVML_ERROR_NOT_FOUND;
  memcpy(out, &instance, sizeof instance);
  return NVML_SUCCESS;
}
GETTER(nvmlDeviceGetMaxMigDeviceCount, unsigned, card->mig == 1 ? MAX_INSTANCES : 0)
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *out) { INSTANCE; GIVE(out, instance->gpu_instance); }
nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned *out) { INSTANCE; GIVE(out, instance->compute_instance); }

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *out, unsigned size) {
  CARD_OR_INSTANCE;
  if (!instance) { TEXT(card->name); }
  snprintf(out, size, "%s MIG %s", card->name, instance->profile);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *out, unsigned size) {
  CARD_OR_INSTANCE;
  if (instance) { TEXT(instance->uuid); }
  TEXT(card->uuid);
}

GETTER(nvmlDeviceGetMinorNumber, unsigned, card->device_minor)
GETTER(nvmlDeviceGetDisplayActive, nvmlEnableState_t, card->display)
GETTER(nvmlDeviceGetComputeMode, nvmlComputeMode_t, card->compute_mode)
GETTER(nvmlDeviceGetPowerUsage, unsigned, card->milliwatts)
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) { CARD; *minor = card->minor; GIVE(major, card->major); }
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned *out) { CARD; GIVE(out, type == NVML_CLOCK_SM ? card->clock_mhz : 1); }
nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *now, nvmlEnableState_t *next) { CARD; *next = 0; GIVE(now, card->ecc); }
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *next) { CARD; *next = 0; GIVE(now, card->mig); }
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *out) { SENSOR; GIVE(out, card->celsius); }
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *out) { SIDE; GIVE(out, card->clock_reasons); }

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
  SENSOR;
  out->memory = lately(card, card->memory_utilization);
  GIVE(&out->gpu, UNLESS_MIG(lately(card, card->utilization)));
}

#define VIDEO(function, percent) nvmlReturn_t function(nvmlDevice_t device, unsigned *out, unsigned *period) { \
  CARD; *period = SAMPLE_US; GIVE(out, UNLESS_MIG(lately(card, percent))); }
VIDEO(nvmlDeviceGetEncoderUtilization, card->encoder_utilization)
VIDEO(nvmlDeviceGetDecoderUtilization, card->decoder_utilization)

/* The buffers are made up from the card's present figures. */
nvmlReturn_t nvmlDeviceGetSamples(nvmlDevice_t device, nvmlSamplingType_t kind, unsigned long long since, nvmlValueType_t *type, unsigned *count, nvmlSample_t *out) {
  SENSOR;
  int64_t percent = kind == NVML_GPU_UTILIZATION_SAMPLES      ? card->utilization
                    : kind == NVML_MEMORY_UTILIZATION_SAMPLES ? card->memory_utilization
                    : kind == NVML_ENC_UTILIZATION_SAMPLES    ? card->encoder_utilization
                    : kind == NVML_DEC_UTILIZATION_SAMPLES    ? card->decoder_utilization
                                                              : UNSUPPORTED;
  if (card->no_sample_buffer || UNLESS_MIG(percent) == UNSUPPORTED) return NVML_ERROR_NOT_SUPPORTED;
  *type = NVML_VALUE_TYPE_UNSIGNED_INT;
  if (!out) { *count = BUFFERED_SAMPLES; return NVML_SUCCESS; }
  unsigned room = *count;
  int64_t newest = now_us() / SAMPLE_US;
  *count = 0;
  for (int64_t n = newest - BUFFERED_SAMPLES + 1; n <= newest && *count < room; n++)
    if (n * SAMPLE_US > since) out[(*count)++] = (nvmlSample_t){n * SAMPLE_US, {.uiVal = mean_of(card, percent, (n - 1) * SAMPLE_US, n * SAMPLE_US)}};
  return *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *out) {
  SENSOR;
  GIVE(out, type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC ? card->uncorrected_ecc : 7);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
  CARD;
  *corrected = *uncorrected = *pending = 1;
  GIVE(failed, UNLESS_MIG(card->remap_failed));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
  CARD_OR_INSTANCE;
  int64_t total = instance ? instance->total : card->total;
  out->used = instance ? used_in(card, instance) : used_on(card) + card->reserved;
  out->free = total - out->used;
  GIVE(&out->total, total);
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
  CARD;
  for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
    field->value.ullVal = ~0ULL;
    field->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
    if (field->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION && card->recovery_action != UNSUPPORTED) {
      field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
      field->value.uiVal = card->recovery_action;
      field->nvmlReturn = NVML_SUCCESS;
    } else if (field->fieldId == NVML_FI_DEV_TOTAL_ENERGY_CONSUMPTION && card->millijoules != UNSUPPORTED) {
      field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
      field->value.ullVal = card->millijoules;
      field->nvmlReturn = NVML_SUCCESS;
    } else if (field->fieldId == NVML_FI_DEV_ECC_SBE_VOL_TOTAL && card->ecc == 1) {
      field->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
      field->value.ullVal = 7;
      field->nvmlReturn = NVML_SUCCESS;
    }
  }
  return NVML_SUCCESS;
}

/* Records of every size begin alike. */
static void add_records(const struct process_list *list, int kind, char *out, size_t size, unsigned room, unsigned *count) {
  for (int i = 0; i < MAX_PROCESSES; i++) {
    int64_t pid = list->pids[i];
    int is_of_kind = list->kinds[i] == kind || (list->kinds[i] == COMPUTE_AND_GRAPHICS && kind != MPS_CLIENT);
    if (!pid || !is_of_kind || ++*count > room) continue;
    nvmlProcessInfo_v1_t *record = memset(out + (*count - 1) * size, 0xff, size);
    record->pid = pid;
    if (list->bytes[i]) record->usedGpuMemory = list->bytes[i];
  }
}

/* A card also lists the processes of its instances, as the real driver does for root. */
static nvmlReturn_t list_processes(nvmlDevice_t device, int kind, unsigned *count, void *out, size_t size) {
  CARD_OR_INSTANCE;
  if (kind == MPS_CLIENT && card->major < 7) return NVML_ERROR_NOT_SUPPORTED;
  unsigned room = *count;
  *count = 0;
  add_records(instance ? &instance->processes : &card->processes, kind, out, size, room, count);
  for (int i = 0; !instance && card->mig == 1 && i < MAX_INSTANCES; i++)
    if (card->instances[i].present) add_records(&card->instances[i].processes, kind, out, size, room, count);
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define LIST(function, kind, record, size) nvmlReturn_t function(nvmlDevice_t device, unsigned *count, record *out) { return list_processes(device, kind, count, out, size); }
#define LISTS(version, record, size) LIST(nvmlDeviceGetComputeRunningProcesses##version, COMPUTE, record, size) \
  LIST(nvmlDeviceGetGraphicsRunningProcesses##version, GRAPHICS, record, size) \
  LIST(nvmlDeviceGetMPSComputeRunningProcesses##version, MPS_CLIENT, record, size)

#ifdef SHORT_PROCESS_RECORDS
LISTS(, nvmlProcessInfo_v1_t, sizeof *out)
#else
static size_t record_size(void) {
  unsigned minor = 0;
  sscanf(host->driver, "535.%u", &minor);
  return minor >= 43 && minor <= 86 ? 32 : sizeof(nvmlProcessInfo_v2_t);
}
LISTS(_v2, nvmlProcessInfo_v2_t, record_size())
#ifndef DRIVER_470
LISTS(_v3, nvmlProcessInfo_t, record_size())
#endif
#endif

#ifndef DRIVER_470
GETTER(nvmlDeviceGetNumGpuCores, unsigned, UNLESS_MIG(card->cores))

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *out) { SIDE; GIVE(out, card->clock_reasons); }

/* What a sample of a GPU instance's counters holds. */
struct counters { const struct card *card; int64_t gpu_instance, at; };
static struct counters *counters_of(nvmlGpmSample_t sample) {
  struct counters *counters;
  memcpy(&counters, &sample, sizeof counters);
  return counters;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *out) {
  struct counters *counters = calloc(1, sizeof *counters);
  memcpy(out, &counters, sizeof counters);
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) { free(counters_of(sample)); return NVML_SUCCESS; }

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned gpu_instance, nvmlGpmSample_t sample) {
  CARD;
  if (card->major < 9 || card->mig != 1) return NVML_ERROR_NOT_SUPPORTED;
  *counters_of(sample) = (struct counters){card, gpu_instance, now_us()};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *query) {
  const struct counters *earlier = counters_of(query->sample1), *later = counters_of(query->sample2);
  enter();
  if (!earlier->card || earlier->card != later->card || earlier->at >= later->at) return NVML_ERROR_INVALID_ARGUMENT;
  int64_t percent = 0;
  for (const struct instance *instance = later->card->instances; instance < later->card->instances + MAX_INSTANCES; instance++)
    percent += instance->present && instance->gpu_instance == later->gpu_instance ? instance->utilization : 0;
  for (nvmlGpmMetric_t *metric = query->metrics; metric < query->metrics + query->numMetrics; metric++) {
    int is_cores = metric->metricId == NVML_GPM_METRIC_GRAPHICS_UTIL;
    metric->nvmlReturn = is_cores ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
    metric->value = is_cores ? mean_of(later->card, percent, earlier->at, later->at) : 100;
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out) {
  SIDE;
  if (card->major < 9) return NVML_ERROR_NOT_SUPPORTED;
  *out = (nvmlGpuFabricInfo_t){.state = card->fabric_state, .status = card->fabric_status};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
  CARD_OR_INSTANCE;
  int64_t total = instance ? instance->total : card->total;
  out->reserved = instance ? 0 : card->reserved;
  out->used = instance ? used_in(card, instance) : used_on(card);
  out->free = total - out->reserved - out->used;
  GIVE(&out->total, total);
}

/* One library serves hosts of all versions, so before 615 this can only say that it is missing. */
nvmlReturn_t nvmlDeviceSetMemoryLimits_v1(nvmlDevice_t device, nvmlSetMemoryLimits_v1_t *in) {
  CARD;
  if (atoi(host->driver) < 615) return NVML_ERROR_FUNCTION_NOT_FOUND;
  if (host->limit_error) return host->limit_error;
  if (in->softLimit > in->hardLimit || in->hardLimit > card->total) return NVML_ERROR_INVALID_ARGUMENT;
  if (access(in->nameSpace, R_OK)) return NVML_ERROR_OPERATING_SYSTEM;
  struct limit *limit = &host->limits[__sync_fetch_and_add(&host->limits_set, 1) % MAX_LIMITS];
  *limit = (struct limit){card - host->cards, in->softLimit, in->hardLimit};
  snprintf(limit->cgroup, sizeof limit->cgroup, "%s", in->nameSpace);
  return NVML_SUCCESS;
}
#endif

static nvmlReturn_t pci_of(int64_t index, nvmlPciInfo_t *out) {
  *out = (nvmlPciInfo_t){.bus = host->cards[index].bus};
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out) { CARD; return pci_of(card - host->cards, out); }
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *out) { CARD; return pci_of(card->nvlink_peer, out); }

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *out) {
  CARD;
  GIVE(out, link < (card->nvlink_peer != UNSUPPORTED ? 4 : card->nvswitch_links) ? 1 : UNSUPPORTED);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *out) {
  CARD;
  *out = card->nvlink_peer != UNSUPPORTED ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t device, nvmlDevice_t other, nvmlGpuTopologyLevel_t *out) {
  CARD;
  *out = card->pcie_switch == card_of(other)->pcie_switch ? NVML_TOPOLOGY_SINGLE
         : card->numa_node == card_of(other)->numa_node   ? NVML_TOPOLOGY_NODE
                                                          : NVML_TOPOLOGY_SYSTEM;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long *out, nvmlAffinityScope_t scope) {
  CARD;
  if (card->numa_node == UNSUPPORTED) return NVML_ERROR_NOT_SUPPORTED;
  *out = 1UL << card->numa_node | card->more_numa_nodes;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) { enter(); memcpy(out, &host, sizeof host); return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  CARD;
  if (types & nvmlEventTypeGpuUnavailableError && atoi(host->driver) < 565) return NVML_ERROR_NOT_SUPPORTED;
  event_types[card - host->cards] |= types;
  return NVML_SUCCESS;
}

/* As with the real driver, XIDs 79, 119 and 120 are not XID events. */
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned timeout) {
  enter();
  while (events_seen < host->events_raised) {
    int slot = events_seen++ % MAX_EVENTS, xid = host->events[slot].xid, unavailable = xid == 79 || xid == 119 || xid == 120;
    struct card *card = &host->cards[host->events[slot].card];
    memcpy(&out->device, &card, sizeof card);
    out->eventType = unavailable ? nvmlEventTypeGpuUnavailableError : nvmlEventTypeXidCriticalError;
    out->gpuInstanceId = host->events[slot].gpu_instance;
    out->computeInstanceId = host->events[slot].compute_instance;
    out->eventData = unavailable ? 0 : xid;
    if (event_types[card - host->cards] & out->eventType) return NVML_SUCCESS;
  }
  return NVML_ERROR_TIMEOUT;
}
