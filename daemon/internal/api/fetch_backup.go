package api

import (
	"context"
	"time"

	"klamm/daemon/internal/wire"
)

// backupWaitMax is how long ZooKeeper gets before the last copy is given instead.
const backupWaitMax = 3 * time.Second

func (h *Handler) fetchBackup(ctx context.Context, _ *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	ctx, cancel := context.WithTimeout(ctx, backupWaitMax)
	defer cancel()
	return request.Answer(h.Backup.Fetch(ctx))
}
