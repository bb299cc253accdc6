package traffic

import "github.com/clusterset/clusterset/internal/model"

// Importer describes one namespace of one cluster, with the facts that decide which exports it imports.
type Importer struct {
	ID         string
	Properties map[string]string
	AcceptFrom model.AcceptFrom
}

// Ignores says why the importer ignores a cluster's export, or returns "" if it does not.
// This comes before the traffic decision and before conflicts are resolved, as an import is made only from exports that are not ignored.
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
