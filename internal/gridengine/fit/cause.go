package fit

// Cause is the kind of thing that keeps a job waiting.
type Cause string

// The causes.
const (
	InError       Cause = "error"
	OnHold        Cause = "hold"
	Dependency    Cause = "dependency"
	StartTime     Cause = "start_time"
	ArrayLimit    Cause = "array_limit"
	UserLimit     Cause = "user_limit"
	Reservation   Cause = "reservation"
	JobsAhead     Cause = "jobs_ahead"
	NoMatch       Cause = "no_match"
	TooLarge      Cause = "too_large"
	WrongQueue    Cause = "queue"
	NoEnvironment Cause = "parallel_environment"
	NoAccess      Cause = "access"
	runTime       Cause = "run_time"
	Quota         Cause = "quota"
	Budget        Cause = "budget"
	QueueClosed   Cause = "queue_closed"
	OutOfService  Cause = "out_of_service"
	CardsTaken    Cause = "cards_taken"
	OthersTaken   Cause = "resources_taken"
	HostOrder     Cause = "host_order"
	UnderLoad     Cause = "load"
)
