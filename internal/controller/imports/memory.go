package imports

import (
	"github.com/clusterset/clusterset/internal/hub/imported"
	"github.com/clusterset/clusterset/internal/hub/merge"
	"github.com/clusterset/clusterset/internal/model"
)

// OwnExport returns the cluster's own export as its import remembers it, or nil.
func (i *Importer) OwnExport(key model.Key) *merge.Export {
	for _, source := range imported.MemoryOf(i.Imports.Get(key)).Exports {
		if source.Cluster == i.local.ClusterID {
			return &source.Export
		}
	}
	return nil
}
