package imports

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/controller/merge"
	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/utils/lru"
)

const memoryFormat = 1

// memory is an annotation in which an import keeps the exports that it was made from.
// With it, a controller that restarts while the hub is down or empty can still work the import out.
type memory struct {
	Format   int                `json:"format"`
	Members  []rememberedMember `json:"members"`
	Services []exported.Service `json:"services"` // each once, since most members export the same

	// The keys that came from the exports. Any others are someone else's, and stay.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`

	text    string          // that it was read from
	sources []stampedExport // without whatever an edit by hand has made invalid
}

// recentMemories spares a service that many members export a parse of its memory for each change of an endpoint.
var recentMemories = lru.New(32)

type rememberedMember struct {
	ID       string         `json:"id"`
	Created  int64          `json:"created"`
	Stamp    hub.Stamp      `json:"stamp,omitempty"`
	Service  int            `json:"service"` // an index into Services
	Weight   *int           `json:"weight,omitempty"`
	Permille int            `json:"permille,omitempty"`
	To       model.Audience `json:"to,omitempty"`
	Addrs    []netip.Addr   `json:"addrs,omitempty"`
}

// memoryOf returns an empty memory for an import that is nil, or whose annotation cannot be read. It must not be changed.
func memoryOf(imp *kube.ServiceImport) memory {
	if imp == nil {
		return memory{}
	}
	text := imp.Annotations[marks.Exports]
	recent, _ := recentMemories.Get(text)
	read, isRecent := recent.(memory)
	if isRecent {
		return read
	}
	if json.Unmarshal([]byte(text), &read) != nil || read.Format != memoryFormat {
		return memory{}
	}
	read.text = text
	read.sources = read.validSources()
	recentMemories.Add(text, read)
	return read
}

func (m memory) validSources() (sources []stampedExport) {
	valid := make([]bool, len(m.Services))
	for i := range m.Services {
		m.Services[i].DropOwnership() // an earlier release let more through
		valid[i] = m.Services[i].Validate() == nil
	}
	for _, member := range m.Members {
		if member.Service >= 0 && member.Service < len(valid) && valid[member.Service] && hub.CheckMemberID(member.ID) == nil {
			export := merge.Export{Cluster: member.ID, Created: member.Created, Service: m.Services[member.Service], Weight: member.Weight}
			export.Permille = min(max(0, member.Permille), model.MaxWeight)
			sources = append(sources, stampedExport{export, member.To, member.Addrs, member.Stamp})
		}
	}
	return sources
}

// next returns the annotation for new sources. One that says the same as before keeps its stamp, which saves a write.
func (m memory) next(sources map[string]stampedExport, merged exported.Service) string {
	next := memory{
		Format:      memoryFormat,
		Labels:      slices.Sorted(maps.Keys(merged.Labels)),
		Annotations: slices.Sorted(maps.Keys(merged.Annotations)),
	}
	if m.has(sources) && slices.Equal(m.Labels, next.Labels) && slices.Equal(m.Annotations, next.Annotations) {
		return m.text
	}
	earlier := map[string]stampedExport{}
	for _, old := range m.sources {
		earlier[old.Cluster] = old
	}
	for _, id := range slices.Sorted(maps.Keys(sources)) {
		current := sources[id]
		old, known := earlier[id]
		if known && old.says(current) {
			current.stamp = old.stamp
		}
		index := slices.IndexFunc(next.Services, func(known exported.Service) bool { return known.Equal(&current.Service) })
		if index < 0 {
			index = len(next.Services)
			next.Services = append(next.Services, current.Service)
		}
		next.Members = append(
			next.Members,
			rememberedMember{
				ID:       id,
				Created:  current.Created,
				Stamp:    current.stamp,
				Service:  index,
				Weight:   current.Weight,
				Permille: current.Permille,
				To:       current.to,
				Addrs:    current.addrs,
			},
		)
	}
	return next.String()
}

// has reports whether it has just those sources, each once, and nothing invalid.
func (m memory) has(sources map[string]stampedExport) bool {
	if len(sources) == 0 || len(m.sources) != len(sources) || len(m.Members) != len(sources) {
		return false
	}
	for n, old := range m.sources {
		current, known := sources[old.Cluster]
		if !known || !old.says(current) || (n > 0 && m.sources[n-1].Cluster >= old.Cluster) {
			return false
		}
	}
	return true
}

func (m memory) String() string {
	encoded, _ := json.Marshal(m) // it has only plain values
	return string(encoded)
}

// OwnExport returns the cluster's own export as its import remembers it, or nil.
func (i *Importer) OwnExport(key model.Key) *merge.Export {
	for _, source := range memoryOf(i.Imports.Get(key)).sources {
		if source.Cluster == i.local.ClusterID {
			return &source.Export
		}
	}
	return nil
}
