package imported

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"github.com/clusterset/clusterset/internal/hub"
	"github.com/clusterset/clusterset/internal/hub/exported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
)

const memoryFormat = 1

// Export is one member's export of a service, with the time at which the member published it.
type Export struct {
	merge.Export
	To model.Audience
	// Addrs has the Service's addresses, if the member publishes them in place of its pods' addresses.
	Addrs []netip.Addr
	// Pods is about how many ready pods stand behind the addresses that the member publishes in their place.
	Pods  int
	Stamp hub.Stamp
}

// ExportOf converts an export from the form that it has on the hub.
func ExportOf(member string, onHub *hub.Export, stamp hub.Stamp) Export {
	export := merge.Export{Cluster: member, Created: onHub.Created, Service: onHub.Service, Weight: onHub.Weight, Permille: onHub.Permille}
	return Export{Export: export, To: onHub.To, Addrs: onHub.Addrs, Pods: onHub.Pods, Stamp: stamp}
}

func (e Export) hasSameContent(other Export) bool {
	return e.Created == other.Created && e.Service.Equal(&other.Service) && ptr.Equal(e.Weight, other.Weight) &&
		e.Permille == other.Permille && e.Pods == other.Pods && slices.Equal(e.To, other.To) && slices.Equal(e.Addrs, other.Addrs)
}

// Memory is the annotation in which an import records the exports that it was made from.
// With it, a controller that restarts while the hub is down or empty can still work the import out.
type Memory struct {
	Format  int                `json:"format"`
	Members []rememberedMember `json:"members"`
	// Services has each distinct Service once, since most members export the same one.
	Services []exported.Service `json:"services"`

	// Labels and Annotations list the import's keys that came from the exports. Any other key is someone else's, and must stay.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`

	// Exports is decoded from Members and Services. It leaves out any export that an edit by hand has made invalid.
	Exports []Export `json:"-"`

	annotation string
}

type rememberedMember struct {
	ID           string         `json:"id"`
	Created      int64          `json:"created"`
	Stamp        hub.Stamp      `json:"stamp,omitempty"`
	ServiceIndex int            `json:"service"`
	Weight       *int           `json:"weight,omitempty"`
	Permille     int            `json:"permille,omitempty"`
	To           model.Audience `json:"to,omitempty"`
	Addrs        []netip.Addr   `json:"addrs,omitempty"`
	Pods         int            `json:"pods,omitempty"`
}

// recentMemories saves parsing the annotation again for each change of an endpoint, which is slow if many members export the service.
var recentMemories = lru.New(32)

// MemoryOf reads an import's Memory. The result is empty if the import is nil or its annotation cannot be read.
// Callers share the result, and must not change it.
func MemoryOf(imp *kube.ServiceImport) Memory {
	if imp == nil {
		return Memory{}
	}
	annotation := imp.Annotations[marks.Exports]
	recent, _ := recentMemories.Get(annotation)
	memory, isRecent := recent.(Memory)
	if isRecent {
		return memory
	}
	if json.Unmarshal([]byte(annotation), &memory) != nil || memory.Format != memoryFormat {
		return Memory{}
	}
	memory.annotation = annotation
	memory.Exports = memory.validExports()
	recentMemories.Add(annotation, memory)
	return memory
}

func (m Memory) validExports() (exports []Export) {
	valid := make([]bool, len(m.Services))
	for i := range m.Services {
		// A stored annotation may have ownership keys, which must not reach the import.
		m.Services[i].DropOwnership()
		valid[i] = m.Services[i].Validate() == nil
	}
	for _, member := range m.Members {
		index := member.ServiceIndex
		if index >= 0 && index < len(valid) && valid[index] && hub.CheckMemberID(member.ID) == nil {
			export := merge.Export{Cluster: member.ID, Created: member.Created, Service: m.Services[index], Weight: member.Weight}
			export.Permille = min(max(0, member.Permille), model.MaxWeight)
			exports = append(exports, Export{Export: export, To: member.To, Addrs: member.Addrs, Pods: member.Pods, Stamp: member.Stamp})
		}
	}
	return exports
}

// ExportFrom returns a member's remembered export, or nil.
func (m Memory) ExportFrom(member string) *Export {
	for n := range m.Exports {
		if m.Exports[n].Cluster == member {
			return &m.Exports[n]
		}
	}
	return nil
}

// Next returns the annotation for a new set of exports, which are keyed by member and merge into the given service.
// An export whose content has not changed keeps its old stamp, so that the import needs no write.
func (m Memory) Next(exports map[string]Export, merged exported.Service) string {
	next := Memory{
		Format:      memoryFormat,
		Labels:      slices.Sorted(maps.Keys(merged.Labels)),
		Annotations: slices.Sorted(maps.Keys(merged.Annotations)),
	}
	if m.hasExactly(exports) && slices.Equal(m.Labels, next.Labels) && slices.Equal(m.Annotations, next.Annotations) {
		return m.annotation
	}
	for _, id := range slices.Sorted(maps.Keys(exports)) {
		export := exports[id]
		if old := m.ExportFrom(id); old != nil && old.hasSameContent(export) {
			export.Stamp = old.Stamp
		}
		next.add(export)
	}
	return next.String()
}

// Only returns the annotation for an import that keeps just one export, and the same record of its labels and annotations.
func (m Memory) Only(export Export) string {
	only := Memory{Format: memoryFormat, Labels: m.Labels, Annotations: m.Annotations}
	only.add(export)
	return only.String()
}

func (m *Memory) add(export Export) {
	index := slices.IndexFunc(m.Services, func(known exported.Service) bool { return known.Equal(&export.Service) })
	if index < 0 {
		index = len(m.Services)
		m.Services = append(m.Services, export.Service)
	}
	m.Members = append(m.Members, rememberedMember{
		ID:           export.Cluster,
		Created:      export.Created,
		Stamp:        export.Stamp,
		ServiceIndex: index,
		Weight:       export.Weight,
		Permille:     export.Permille,
		To:           export.To,
		Addrs:        export.Addrs,
		Pods:         export.Pods,
	})
}

// hasExactly reports whether the memory has each of the exports once, in order, and nothing else.
func (m Memory) hasExactly(exports map[string]Export) bool {
	if len(exports) == 0 || len(m.Exports) != len(exports) || len(m.Members) != len(exports) {
		return false
	}
	for n, old := range m.Exports {
		current, known := exports[old.Cluster]
		if !known || !old.hasSameContent(current) || (n > 0 && m.Exports[n-1].Cluster >= old.Cluster) {
			return false
		}
	}
	return true
}

func (m Memory) String() string {
	encoded, _ := json.Marshal(m) // Encoding plain values cannot fail.
	return string(encoded)
}
