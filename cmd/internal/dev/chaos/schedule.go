package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const faultsPerEpisodeMax = 3

// schedule deals out faults from a shuffled list, so that a short run meets every kind. It depends only on its seed.
type schedule struct {
	kinds, waiting []fault
	random         *rand.Rand
}

func newSchedule(kinds []fault, seed uint64) *schedule {
	return &schedule{kinds: kinds, random: rand.New(rand.NewPCG(seed, 0))}
}

// next returns the faults of an episode, in the order in which to inject them, and the seed of its other choices.
func (s *schedule) next() (episode []fault, seed uint64) {
	if len(s.waiting) < faultsPerEpisodeMax {
		for _, i := range s.random.Perm(len(s.kinds)) {
			s.waiting = append(s.waiting, s.kinds[i])
		}
	}
	size := 1 + s.random.IntN(faultsPerEpisodeMax)
	s.waiting = slices.DeleteFunc(s.waiting, func(f fault) bool {
		fits := len(episode) < size && !slices.ContainsFunc(episode, func(earlier fault) bool { return !f.mayFollow(earlier) })
		if fits {
			episode = append(episode, f)
		}
		return fits
	})
	return episode, s.random.Uint64()
}

func (f fault) mayFollow(earlier fault) bool {
	switch {
	case f.destroys && earlier.destroys, (f.ofEnsemble || f.writesZnodes) && earlier.ofEnsemble, f.ofCluster:
		return false
	case earlier.ofCluster:
		return f.atRest
	}
	return true
}

func namesOf(kinds []fault) string {
	var names []string
	for _, f := range kinds {
		names = append(names, f.name)
	}
	return strings.Join(names, ", ")
}

// chooseKinds reads -kinds. If noMounts says why no disk can be filled, that fault is left out unless it was asked for.
func chooseKinds(list string, noMounts error) (kinds []fault, err error) {
	if list == "" {
		return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.name == fullDisk && noMounts != nil }), nil
	}
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no fault %q; choose among %s", name, namesOf(faults))
		} else if name == fullDisk && noMounts != nil {
			return nil, fmt.Errorf("%s needs root or user namespaces: %w", fullDisk, noMounts)
		}
		kinds = append(kinds, faults[i])
	}
	return kinds, nil
}
