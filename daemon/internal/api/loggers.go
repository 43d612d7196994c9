package api

import (
	"context"
	"log/slog"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"klamm/daemon/internal/events"
	"klamm/daemon/internal/meta"
	"klamm/daemon/internal/wire"
)

// The log level is the one setting that is not in ZooKeeper, so it is answered here, and also while ZooKeeper is down.
// The other resources of the same request go to metaops.

// rootLogger is the only logger.
const rootLogger = "root"

// log4jLevels has Kafka's names for the levels.
var log4jLevels = map[string]slog.Level{
	"TRACE": slog.LevelDebug, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": slog.LevelError,
}

func (h *Handler) describeConfigs(ctx context.Context, _ *wire.Caller, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	response := kmsg.NewPtrDescribeConfigsResponse()
	request.Resources = slices.DeleteFunc(request.Resources, func(wanted kmsg.DescribeConfigsRequestResource) bool {
		if wanted.ResourceType != kmsg.ConfigResourceTypeBrokerLogger {
			return false
		}
		err := h.checkOwnLoggers(wanted.ResourceName)
		answer := kmsg.DescribeConfigsResponseResource{
			ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName, ErrorCode: meta.ErrorCode(err), ErrorMessage: meta.ErrorMessage(err),
		}
		if err == nil && (len(wanted.ConfigNames) == 0 || slices.Contains(wanted.ConfigNames, rootLogger)) {
			answer.Configs = []kmsg.DescribeConfigsResponseResourceConfig{
				{Name: rootLogger, Value: new(h.LogLevel.Get(ctx).String()), Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig},
			}
		}
		response.Resources = append(response.Resources, answer)
		return true
	})
	if len(request.Resources) > 0 {
		ctx, cancel := h.withRequestTimeout(ctx, 0)
		defer cancel()
		response.Resources = append(response.Resources, h.metaops().DescribeConfigs(ctx, request).Resources...)
	}
	return response
}

func (h *Handler) incrementalAlterConfigs(ctx context.Context, _ *wire.Caller, request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	request.Resources = slices.DeleteFunc(request.Resources, func(wanted kmsg.IncrementalAlterConfigsRequestResource) bool {
		if wanted.ResourceType != kmsg.ConfigResourceTypeBrokerLogger {
			return false
		}
		err := h.alterLoggers(ctx, wanted, request.ValidateOnly)
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: wanted.ResourceType, ResourceName: wanted.ResourceName, ErrorCode: meta.ErrorCode(err), ErrorMessage: meta.ErrorMessage(err),
		})
		return true
	})
	if len(request.Resources) > 0 {
		ctx, cancel := h.withRequestTimeout(ctx, 0)
		defer cancel()
		response.Resources = append(response.Resources, h.metaops().IncrementalAlterConfigs(ctx, request).Resources...)
	}
	return response
}

func (h *Handler) checkOwnLoggers(broker string) error {
	if broker != strconv.Itoa(int(h.Self)) {
		return meta.Refuse(kerr.InvalidRequest, "This is broker %d; ask broker %.20q about its own log level.", h.Self, broker)
	}
	return nil
}

func (h *Handler) alterLoggers(ctx context.Context, wanted kmsg.IncrementalAlterConfigsRequestResource, validateOnly bool) error {
	if err := h.checkOwnLoggers(wanted.ResourceName); err != nil || len(wanted.Configs) == 0 {
		return err
	}
	var level slog.Level
	for _, edit := range wanted.Configs {
		var known bool
		if edit.Name != rootLogger {
			return meta.Refuse(kerr.InvalidConfig, "There is no logger %.100q; Klamm has only one, so set %s.", edit.Name, rootLogger)
		} else if edit.Op != kmsg.IncrementalAlterConfigOpSet || edit.Value == nil {
			return meta.Refuse(kerr.InvalidRequest, "The level of %s can only be set; use %[1]s=INFO for the default.", rootLogger)
		} else if level, known = log4jLevels[*edit.Value]; !known {
			return meta.Refuse(kerr.InvalidConfig, "%.20q is no log level; use DEBUG, INFO, WARN or ERROR.", *edit.Value)
		}
	}
	if !validateOnly {
		h.Log.Warn("changing the log level until the next start", "to", level)
		h.History.Record(ctx, events.Event{
			Kind: events.Config, Brokers: []meta.BrokerID{h.Self}, Summary: "changed the log level of broker " + wanted.ResourceName,
			Before: map[string]string{rootLogger: h.LogLevel.Get(ctx).String()}, After: map[string]string{rootLogger: level.String()},
		})
		h.LogLevel.Set(level)
	}
	return nil
}
