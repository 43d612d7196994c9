package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	sentFile = "orders.txt"
	readFile = "read.txt"
	group    = "billing"
)

func orders() []string {
	lines := make([]string, recordCount)
	for i := range lines {
		lines[i] = fmt.Sprintf("order-%04d\tthe contents of order %[1]d\n", i)
	}
	return lines
}

func (d demo) write(ctx context.Context) error {
	if err := os.WriteFile(filepath.Join(d.dir, sentFile), []byte(strings.Join(orders(), "")), 0o644); err != nil {
		return err
	}
	return d.commands(
		"kafka-console-producer --topic "+topic+" --property parse.key=true < "+sentFile,
		"kafka-get-offsets --topic "+topic)(ctx)
}

func (d demo) read(ctx context.Context) error {
	err := d.commands(
		fmt.Sprintf("kafka-console-consumer --topic %s --group %s --from-beginning --max-messages %d --property print.key=true > %s", topic, group, recordCount, readFile),
		"kafka-consumer-groups --describe --group "+group)(ctx)
	if err != nil {
		return err
	}
	read, err := os.ReadFile(filepath.Join(d.dir, readFile))
	if err != nil {
		return err
	}
	if !slices.Equal(slices.Sorted(strings.Lines(string(read))), orders()) {
		return fmt.Errorf("%s and %s hold different lines", sentFile, readFile)
	}
	fmt.Printf("Read back all %d records, each once and unchanged.\n", recordCount)
	return nil
}
