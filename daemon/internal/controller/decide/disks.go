package decide

import "klamm/daemon/internal/meta"

// DiskFailed has a broker told of all its replicas again. Its answer says which have failed.
func (s *State) DiskFailed(id meta.BrokerID) {
	if b := s.brokers[id]; b != nil && b.live {
		s.pending.newcomers = append(s.pending.newcomers, id)
	}
}
