package config

import (
	"fmt"
	"strconv"
	"strings"
)

const hostCountsSetting = "max.connections.per.ip.overrides"

// parseHostCounts reads max.connections.per.ip.overrides. The last colon of an item divides it, as an IPv6 address has more.
func parseHostCounts(value string) (map[string]int, error) {
	var counts map[string]int
	for _, item := range SplitList(value) {
		colon := strings.LastIndex(item, ":")
		count, err := strconv.ParseUint(strings.TrimSpace(item[colon+1:]), 10, 31)
		if colon < 1 || err != nil {
			return nil, fmt.Errorf("expected HOST:COUNT, not %q", item)
		}
		if counts == nil {
			counts = map[string]int{}
		}
		counts[strings.Trim(item[:colon], "[] ")] = int(count)
	}
	return counts, nil
}

// normaliseHostCounts drops the spaces, empty items and brackets that parseHostCounts puts up with.
func normaliseHostCounts(value string) string {
	return strings.Join(strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(strings.Join(SplitList(value), ","))), "")
}
