package config

import "maps"

// HasTopicOverrides reports whether exactly these overrides are in force for the topic.
func (l *Live) HasTopicOverrides(name string, overrides map[string]string) bool {
	l.writing.Lock()
	defer l.writing.Unlock()
	return maps.Equal(l.overrides[name], overrides)
}
