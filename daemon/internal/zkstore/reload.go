package zkstore

import "context"

// ReloadConfigs reads the entities' overrides into live now, ahead of their notices.
func (s *Session) ReloadConfigs(ctx context.Context, live Overrides, entities []Entity) error {
	if len(entities) == 0 {
		return nil
	}
	return s.loadConfigs(ctx, live, entities)
}
