//go:build !linux

package main

import "errors"

var errNeedsLinux = errors.New("the benchmarks need Linux")

func playBare(string, []string) error { return errNeedsLinux }

func countSystemCalls([]int, func() error) (int64, error) { return 0, errNeedsLinux }
