package imports

import (
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/source"
	"github.com/clusterset/clusterset/internal/traffic"
)

// choiceFor returns the value of the annotation marks.Choice for an import that is about to be written, or "" if it needs none.
// It goes by the slices that the cluster has, and not by those that are planned, since those are what traffic follows.
func (s Sources) choiceFor(existing, next *kube.ServiceImport, found gathered) string {
	exporters := slices.Collect(maps.Keys(found.sources))
	if !imported.NeedsChoice(existing, next, exporters) {
		return ""
	}
	service := imported.Outline(source.ConvertImport(next), s.Current.SlicesOf(found.key))
	if service.Import == nil {
		return ""
	}
	return imported.NextChoice(existing, traffic.Decide(service, s.Hub.ClusterID), exporters, time.Now()).String()
}
