package traffic

import "github.com/clusterset/clusterset/internal/model"

// Importer is one namespace of one cluster, as far as it bears on which exports reach it.
type Importer struct {
	ID         string
	Properties map[string]string
	AcceptFrom model.AcceptFrom
}

// Ignores says why a cluster's export does not reach the importer, or is "" if it does.
// This comes before every other step, and before conflicts: an import is made only from the exports that reach it.
func (i Importer) Ignores(exporter string, to model.Audience) Reason {
	switch {
	case exporter == i.ID:
		return ""
	case !i.AcceptFrom.Takes(exporter):
		return NotAccepted
	case !to.Has(i.ID, i.Properties):
		return NotExportedHere
	}
	return ""
}
