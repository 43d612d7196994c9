package driver

import (
	"slices"
	"testing"
)

func TestThrottleListsRememberTheirBrokers(t *testing.T) {
	if got := namedBrokers("0:7, 12:3"); !slices.Equal(got, []int32{7, 3}) || namedBrokers("*") != nil || namedBrokers("") != nil {
		t.Errorf("got %v", got)
	}
}
