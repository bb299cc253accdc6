package wire

import (
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
)

// sourcesWithoutLighthouse returns a hop's files without the blocks that would hide the plugin's rule or collide with it.
func sourcesWithoutLighthouse(in *install.Install) ([]install.Source, error) {
	sources := in.Sources()
	for i, source := range sources {
		if source.InBlock {
			continue
		}
		file, err := corefile.Parse(source.ConfigMap.Namespace+"/"+source.ConfigMap.Name, source.Text)
		if err == nil {
			file, err = file.WithoutLighthouse(in.LighthouseAddrs)
		}
		if err != nil {
			return nil, err
		}
		sources[i].Text = file.Text
	}
	return sources, nil
}

// clearedSources is sourcesWithoutLighthouse that also drops the lines from an earlier `enable`.
func clearedSources(in *install.Install) ([]install.Source, error) {
	sources, err := sourcesWithoutLighthouse(in)
	for i := range sources {
		sources[i].Text = corefile.WithoutMarked(sources[i].Text)
	}
	return sources, err
}

// save returns one change for each ConfigMap whose files differ from the given ones.
// The ConfigMap with the file at the index last is written last, so that CoreDNS never sees a rule both there and where it was before.
func (p Planner) save(sources []install.Source, last int) (changes []plan.Change) {
	texts := map[string]map[string]*string{}
	var order []install.Source
	for _, source := range sources {
		name := source.ConfigMap.Name
		if texts[name] == nil && name != sources[last].ConfigMap.Name {
			order = append(order, source)
		}
		if texts[name] == nil {
			texts[name] = map[string]*string{}
		}
		texts[name][source.Key] = &source.Text
		if source.Text == "" && source.MayGo {
			texts[name][source.Key] = nil
		}
	}
	for _, source := range append(order, sources[last]) {
		changes = slices.Concat(changes, plan.EditConfigMap(p.Cluster, source.ConfigMap, texts[source.ConfigMap.Name]))
	}
	return changes
}
