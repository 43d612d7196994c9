package meta

import "slices"

// Keep returns the ids that pass, in order. It allocates only if some do not.
func Keep(ids []BrokerID, passes func(BrokerID) bool) []BrokerID {
	fails := func(id BrokerID) bool { return !passes(id) }
	if !slices.ContainsFunc(ids, fails) {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), fails)
}

// ContainsAll reports whether every wanted id is among the ids.
func ContainsAll(ids, wanted []BrokerID) bool {
	return !slices.ContainsFunc(wanted, func(id BrokerID) bool { return !slices.Contains(ids, id) })
}

// HasDuplicate reports whether an id comes twice.
func HasDuplicate(ids []BrokerID) bool {
	const scanMax = 16 // longer lists come only from bad input, which must not cost their square
	if len(ids) > scanMax {
		return len(slices.Compact(slices.Sorted(slices.Values(ids)))) < len(ids)
	}
	for i, id := range ids {
		if slices.Contains(ids[:i], id) {
			return true
		}
	}
	return false
}

// Without returns a new list of the ids that are not excluded, in their order.
func Without(ids []BrokerID, excluded ...BrokerID) []BrokerID {
	return slices.DeleteFunc(slices.Clone(ids), func(id BrokerID) bool { return slices.Contains(excluded, id) })
}
