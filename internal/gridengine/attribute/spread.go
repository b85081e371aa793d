package attribute

// WholeHost is a consumable that setup stores on the GPU hosts where the count is charged once for a job. Each
// slot of any job takes HostPerSlot of it by default, so a job that takes the HostCapacity has the host to itself.
// An exclusive complex would do the same, but "qsub -w e" refuses every job for a host that is held by one.
const (
	WholeHost    = prefix + "host"
	HostPerSlot  = 1000
	HostCapacity = 10_000 * HostPerSlot
)

// Cores is a complex that no host has. The JSV reads it beside "-pe gpus" as the slots for each card, and takes it out.
const Cores = prefix + "cores"
