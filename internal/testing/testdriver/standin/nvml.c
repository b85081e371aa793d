/* A stand-in libnvidia-ml. Its GPUs live in a file that a test maps and changes while the
 * library is in use. With -DDRIVER_470 it lacks the functions that driver 470 lacks. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <fcntl.h>
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_GPUS = 64, MAX_PROCESSES = 8, MAX_EVENTS = 16, MAX_INSTANCES = 7, MAX_LIMITS = 256, UNSUPPORTED = -1 };

/* These mirror the Go types of the same names in the directory above. */
struct process_list { int64_t pids[MAX_PROCESSES], bytes[MAX_PROCESSES]; };
struct instance {
  char profile[32], uuid[48];
  int64_t present, error, gpu_instance, compute_instance, total;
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
  struct instance instances[MAX_INSTANCES];
  int64_t partitionings;
};
struct host {
  char driver[80], error_text[2000];
  int64_t cuda_version, count, init_error, init_ms, hang, crash, calls, inits, events_raised;
  struct { int64_t card, xid; } events[MAX_EVENTS];
  struct card cards[MAX_GPUS];
  int64_t limit_error, limits_set;
  struct limit limits[MAX_LIMITS];
};

static struct host *host;
static int64_t events_seen;
static unsigned long long event_types[MAX_GPUS];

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

#define CARD struct card *card = card_of(device); enter(); if (card->lost) return card->lost; if (instance_of(device)) return NVML_ERROR_INVALID_ARGUMENT
#define CARD_OR_INSTANCE struct card *card = card_of(device); struct instance *instance = instance_of(device); enter(); \
  if (card->lost) return card->lost; \
  if (instance && (card->mig != 1 || !instance->present)) return NVML_ERROR_INVALID_ARGUMENT; \
  if (instance && instance->error) return instance->error
#define INSTANCE CARD_OR_INSTANCE; if (!instance) return NVML_ERROR_NOT_SUPPORTED
#define SENSOR CARD; if (card->failing) return card->failing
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
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) { enter(); *out = host->count; return host->init_error; }

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
  struct card *card = &host->cards[index];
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
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) { SENSOR; out->memory = 0; GIVE(&out->gpu, UNLESS_MIG(card->utilization)); }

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
  out->used = instance ? bytes_of(&instance->processes) : used_on(card) + card->reserved;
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
    }
  }
  return NVML_SUCCESS;
}

/* Records of every size begin alike. */
static void add_records(const struct process_list *list, char *out, size_t size, unsigned room, unsigned *count) {
  for (int i = 0; i < MAX_PROCESSES; i++) {
    int64_t pid = list->pids[i];
    if (!pid || ++*count > room) continue;
    nvmlProcessInfo_v1_t *record = memset(out + (*count - 1) * size, 0xff, size);
    record->pid = pid;
    if (list->bytes[i]) record->usedGpuMemory = list->bytes[i];
  }
}

/* A card also lists the processes of its instances, as the real driver does for root. */
static nvmlReturn_t list_processes(nvmlDevice_t device, unsigned *count, void *out, size_t size) {
  CARD_OR_INSTANCE;
  unsigned room = *count;
  *count = 0;
  add_records(instance ? &instance->processes : &card->processes, out, size, room, count);
  for (int i = 0; !instance && card->mig == 1 && i < MAX_INSTANCES; i++)
    if (card->instances[i].present) add_records(&card->instances[i].processes, out, size, room, count);
  return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#ifdef SHORT_PROCESS_RECORDS
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v1_t *out) {
  return list_processes(device, count, out, sizeof *out);
}
#else
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *out) {
  unsigned minor = 0;
  sscanf(host->driver, "535.%u", &minor);
  return list_processes(device, count, out, minor >= 43 && minor <= 86 ? 32 : sizeof *out);
}
#ifndef DRIVER_470
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *out) {
  return nvmlDeviceGetComputeRunningProcesses_v2(device, count, out);
}
#endif
#endif

#ifndef DRIVER_470
GETTER(nvmlDeviceGetNumGpuCores, unsigned, UNLESS_MIG(card->cores))

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out) {
  CARD;
  *out = (nvmlGpuFabricInfo_t){.state = card->fabric_state, .status = card->fabric_status};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
  CARD_OR_INSTANCE;
  int64_t total = instance ? instance->total : card->total;
  out->reserved = instance ? 0 : card->reserved;
  out->used = instance ? bytes_of(&instance->processes) : used_on(card);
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
  *out = (nvmlPciInfo_t){.bus = 0x10 + index};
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
    out->eventData = unavailable ? 0 : xid;
    if (event_types[card - host->cards] & out->eventType) return NVML_SUCCESS;
  }
  return NVML_ERROR_TIMEOUT;
}
