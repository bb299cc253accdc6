package wire

import (
	"slices"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
)

// Disable returns the changes that remove our lines from the hops, and from the files that they import.
func (p Planner) Disable(hops install.All) (changes []plan.Change, err error) {
	for _, in := range slices.Backward(hops) {
		var more []plan.Change
		switch {
		case in.File == nil:
			err = in.Err
		case in.IsKubeDNS():
			more, err = p.wireStubs(in.Stubs, corefile.Wiring{})
		case in.IsOpenShift():
			p.Warn("remove any server named clusterset with `kubectl edit dns.operator/default`")
		default:
			more, err = p.unwireCorefile(in)
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, more...)
	}
	return changes, nil
}

func (p Planner) unwireCorefile(in *install.Install) (changes []plan.Change, err error) {
	sources := in.Sources()
	for i, source := range sources {
		if i == 0 {
			sources[i].Text, err = in.File.Disabled()
		} else {
			sources[i].Text, err = corefile.DisabledImport(source.Key, source.Text, source.InBlock)
		}
		if err != nil {
			return nil, err
		}
	}
	return p.save(sources, 0), nil
}
