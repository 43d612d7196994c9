package manifest

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"klamm/admin"
	"klamm/daemon/client"
)

// risk is a topic that a change can cost records.
type risk struct {
	change  *change
	topic   *object
	setting string // empty if the topic is deleted
	after   string
}

// assessRisks marks the destructive changes. What cannot be found out counts as the worst.
func (c *comparison) assessRisks(ctx context.Context) {
	if len(c.of(kindTopic, create, update))+len(c.of(kindSetting, create, update, remove)) > 0 {
		c.readDefaults(ctx)
	}
	risks := c.settingRisks()
	for _, change := range c.of(kindTopic, remove) {
		risks = append(risks, risk{change: change, topic: change.have})
	}
	if len(risks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, brokersWaitMax)
	defer cancel()
	contents := c.readContents(ctx, risks)
	atRisk, unknown := map[*change]map[string]int64{}, map[*change]bool{}
	for _, r := range risks {
		if r.setting == "" && contents.isEmpty(r.topic.topic) {
			continue
		} else if r.setting == "" {
			r.change.Destructive = "deletes its records"
		}
		if atRisk[r.change] == nil {
			atRisk[r.change] = map[string]int64{}
		}
		bytes, known := contents.bytesAtRisk(r)
		atRisk[r.change][r.topic.name], unknown[r.change] = max(atRisk[r.change][r.topic.name], bytes), unknown[r.change] || !known
	}
	for change, byTopic := range atRisk {
		if !unknown[change] {
			change.BytesAtRisk = new(int64(0))
			for _, bytes := range byTopic {
				*change.BytesAtRisk += bytes
			}
		}
	}
}

// settingRisks goes through every topic, since those that the files do not declare inherit the cluster's defaults too.
func (c *comparison) settingRisks() (risks []risk) {
	own := map[string]*change{}
	for _, change := range c.of(kindTopic, update, remove) {
		own[change.Name] = change
	}
	for _, have := range c.objects.sorted() {
		if have.kind != kindTopic || own[have.name] != nil && own[have.name].Action == remove {
			continue
		}
		values := cmp.Or(c.manifest.objects[have.objectID], have).values
		for _, setting := range []string{retentionTime, retentionBytes, cleanupPolicy} {
			cause := own[have.name]
			if cause == nil || cause.Before[setting]+cause.After[setting] == "" {
				if cause = c.defaultChange(setting); cause == nil || values[setting] != "" {
					continue
				}
			}
			after := c.after(values, setting)
			if how := costsRecords(setting, c.before(have, setting), after); how != "" {
				cause.Destructive, risks = how, append(risks, risk{cause, have, setting, after})
			}
		}
	}
	return risks
}

// costsRecords says how, or is empty. So is a value that is not known.
func costsRecords(setting, before, after string) string {
	if setting == cleanupPolicy {
		if before != "" && sameMeaning(setting, before, after) {
			return ""
		}
		return "changes the clean-up policy"
	}
	switch {
	case after != "" && limitOf(after) >= limitOf(before):
		return ""
	case before == "" || after == "":
		return "may shorten retention, since the brokers do not tell, or agree on, their default"
	}
	return "shortens retention"
}

// limitOf is the largest number for no limit, and for one that is not known.
func limitOf(retention string) int64 {
	if limit, err := strconv.ParseInt(retention, 10, 64); err == nil && limit >= 0 {
		return limit
	}
	return math.MaxInt64
}

// contents is what some topics hold. A partition is missing wherever that is not known.
type contents struct {
	starts, ends map[client.Partition]int64
	keptFrom     map[string]map[client.Partition]int64 // by retention.ms; a partition with no record so late is at its end
	sizes        map[client.Partition][]int64          // of each replica
}

// selectionOf picks exactly these topics.
func selectionOf(names []string) admin.Selection {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return admin.Selection{Topic: strings.Join(quoted, "|")}
}

func (c *comparison) readContents(ctx context.Context, risks []risk) contents {
	offsetsAt := func(names []string, at admin.Moment) (map[client.Partition]int64, error) {
		found, err := admin.GetOffsets(ctx, c.cluster, []admin.PartitionRange{{Topics: selectionOf(names), Last: math.MaxInt32}}, at)
		offsets := map[client.Partition]int64{}
		for _, offset := range found.Partitions {
			offsets[offset.Partition] = offset.Offset
		}
		return offsets, err
	}
	var all []string
	byRetention := map[string][]string{}
	for _, r := range risks {
		if all = append(all, r.topic.name); r.setting == retentionTime && r.after != "" {
			byRetention[r.after] = append(byRetention[r.after], r.topic.name)
		}
	}
	read := contents{keptFrom: map[string]map[client.Partition]int64{}, sizes: map[client.Partition][]int64{}}
	disks, _ := c.cluster.Disks(ctx, c.layout.BrokerIDs()) // A partition that nobody reports is unknown.
	for _, disk := range disks {
		for partition, sizeBytes := range disk.SizeBytes {
			read.sizes[partition] = append(read.sizes[partition], sizeBytes)
		}
	}
	read.starts, _ = offsetsAt(all, admin.Earliest) // likewise
	read.ends, _ = offsetsAt(all, admin.Latest)
	for retention, names := range byRetention {
		if offsets, err := offsetsAt(names, admin.Moment(max(time.Now().UnixMilli()-limitOf(retention), 0))); err == nil {
			read.keptFrom[retention] = offsets
		}
	}
	return read
}

func (c contents) isEmpty(topic client.Topic) bool {
	return !slices.ContainsFunc(topic.Partitions, func(p client.Placement) bool {
		partition := client.Partition{Topic: topic.Name, Index: p.Index}
		start, hasStart := c.starts[partition]
		end, hasEnd := c.ends[partition]
		return !hasStart || !hasEnd || end > start
	})
}

// bytesAtRisk takes records to be of one size. For a new clean-up policy it is everything.
func (c contents) bytesAtRisk(r risk) (total int64, known bool) {
	for _, p := range r.topic.topic.Partitions {
		partition := client.Partition{Topic: r.topic.name, Index: p.Index}
		start, hasStart := c.starts[partition]
		end, hasEnd := c.ends[partition]
		if len(c.sizes[partition]) == 0 || r.setting != "" && r.after == "" || r.setting == retentionTime && (c.keptFrom[r.after] == nil || !hasStart || !hasEnd) {
			return 0, false
		}
		for _, sizeBytes := range c.sizes[partition] {
			if keptFrom, keepsSome := c.keptFrom[r.after][partition]; r.setting == retentionTime && keepsSome && end > start {
				sizeBytes = int64(float64(sizeBytes) * float64(min(keptFrom, end)-start) / float64(end-start))
			} else if r.setting == retentionBytes {
				sizeBytes = max(sizeBytes-limitOf(r.after), 0)
			}
			total += sizeBytes
		}
	}
	return total, true
}

func (c *comparison) checkDestructive() (faults []error) {
	for _, change := range c.changes {
		if change.Destructive != "" && !c.options.AllowDestructive {
			faults = append(faults, change.fault(fmt.Errorf("this %s; if that is meant, add --allow-destructive", change.Destructive)))
		}
	}
	return faults
}
