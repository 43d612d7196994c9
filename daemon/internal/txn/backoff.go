package txn

import (
	"time"

	"klamm/daemon/internal/routine"
)

// retryBackoff paces the retries of what must succeed in the end.
var retryBackoff = routine.Backoff{First: 5 * time.Millisecond, Max: 500 * time.Millisecond}

// worthLogging is true of one failure in about every ten seconds, and so never of those that an election causes.
func worthLogging(failures int) bool { return failures%25 == 24 }
