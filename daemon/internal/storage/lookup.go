package storage

import (
	"slices"
	"strings"
)

// LogsOf lists the logs of one topic, without futures.
func (s *Store) LogsOf(topic string) (logs []*Log) {
	for _, d := range s.dirs {
		held := d.logs() // in order of partition
		first, _ := slices.BinarySearchFunc(held, topic, func(l *Log, topic string) int { return strings.Compare(l.id.Topic, topic) })
		for _, l := range held[first:] {
			if l.id.Topic != topic {
				break
			} else if !l.IsFuture() {
				logs = append(logs, l)
			}
		}
	}
	return logs
}

// AllDirsOnline reports whether no log directory has failed.
func (s *Store) AllDirsOnline() bool { return len(s.onlineDirs()) == len(s.dirs) }
