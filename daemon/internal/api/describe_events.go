package api

import (
	"context"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/wire"
)

func (h *Handler) describeEvents(ctx context.Context, caller *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	var query events.Query
	if err := request.Read(&query); err != nil {
		return request.Answer(nil, err)
	}
	return request.Answer(h.Journal.Search(ctx, query, h.eventScreenFor(caller)))
}

func (h *Handler) fetchEvents(_ context.Context, _ *wire.Caller, request *wire.DocumentRequest) *wire.DocumentResponse {
	var after events.Position
	if err := request.Read(&after); err != nil {
		return request.Answer(nil, err)
	}
	return request.Answer(h.Journal.NotesAfter(after))
}
