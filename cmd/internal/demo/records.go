package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func key(number int) string { return fmt.Sprint("order-", number) }

func valueFor(key string) string { return "the contents of " + key }

func (d demo) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(d.bootstrap, ",")...))...)
}

func (d demo) write(ctx context.Context) error {
	client, err := d.client(kgo.DefaultProduceTopic(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	records := make([]*kgo.Record, recordCount)
	for i := range records {
		records[i] = kgo.KeyStringRecord(key(i), valueFor(key(i)))
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("write %s: %w", topic, err)
	}
	fmt.Printf("Wrote %d records, each acknowledged by both its replicas.\n", recordCount)
	return nil
}

func (d demo) read(ctx context.Context) error {
	client, err := d.client(kgo.ConsumeTopics(topic))
	if err != nil {
		return err
	}
	defer client.Close()
	unread := map[string]bool{}
	for i := range recordCount {
		unread[key(i)] = true
	}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d records are still unread: %w", len(unread), err)
		}
		for _, record := range fetches.Records() {
			key := string(record.Key)
			if !unread[key] || string(record.Value) != valueFor(key) {
				return fmt.Errorf("the record at offset %d of partition %d is a duplicate or was changed", record.Offset, record.Partition)
			}
			delete(unread, key)
		}
	}
	fmt.Printf("Read back all %d records, each once and unchanged.\n", recordCount)
	return nil
}
