package why

// Cause is the kind of thing that keeps a job waiting.
type Cause string

// The causes.
const (
	inError      Cause = "error"
	onHold       Cause = "hold"
	dependency   Cause = "dependency"
	startTime    Cause = "start_time"
	arrayLimit   Cause = "array_limit"
	userLimit    Cause = "user_limit"
	reservation  Cause = "reservation"
	jobsAhead    Cause = "jobs_ahead"
	noMatch      Cause = "no_match"
	tooLarge     Cause = "too_large"
	wrongQueue   Cause = "queue"
	environment  Cause = "parallel_environment"
	noAccess     Cause = "access"
	runTime      Cause = "run_time"
	quota        Cause = "quota"
	queueClosed  Cause = "queue_closed"
	outOfService Cause = "out_of_service"
	cardsTaken   Cause = "cards_taken"
	othersTaken  Cause = "resources_taken"
	underLoad    Cause = "load"
)
