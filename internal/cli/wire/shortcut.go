package wire

import (
	"errors"
	"fmt"
	"strings"

	"github.com/clusterset/clusterset/internal/cli/corefile"
	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/plan"
)

// ShortcutFor returns the domain to give the wiring's shortcut, or says why the cluster cannot take one.
func ShortcutFor(all, hops install.All, wiring corefile.Wiring) (string, error) {
	if len(hops.Of(install.ClusterDNS)) == 0 {
		return "", errors.New("the shortcut belongs in the Corefile of the cluster's DNS: leave out --corefile, or name that one")
	}
	err := all.CheckShortcut(wiring.Zones, len(wiring.Forward) > 0)
	switch {
	case errors.Is(err, install.ErrUnknownRelease) && !wiring.Force:
		return "", fmt.Errorf("the shortcut may stop CoreDNS, as %w; if it is recent enough, pass --force", err)
	case err != nil && !errors.Is(err, install.ErrUnknownRelease):
		return "", ErrNoShortcut(err)
	}
	return all.Domains()[0], nil
}

// ErrNoShortcut wraps the reason why a cluster cannot take the shortcut, and tells the operator how to do without it.
func ErrNoShortcut(cause error) error {
	return fmt.Errorf("this cluster cannot take the shortcut: %w; with --shortcut=false every name resolves all the same", cause)
}

// changeShortcut adds or removes the shortcut in a plugin that runs in place already. Its other options stay.
func (p Planner) changeShortcut(in *install.Install, wiring corefile.Wiring) ([]plan.Change, error) {
	options, isMarked := in.File.MarkedOptions()
	if !isMarked {
		return nil, fmt.Errorf("this command did not add the clusterset block in %s: add or remove its `shortcut` line by hand", in)
	}
	wiring.Zones = in.Settings[0].Zones
	wiring.Options = options
	return p.wire(in, wiring)
}

// checkShortcutByHand tells an operator who has written the zone's rule by hand what to change for the shortcut. It returns nil if
// nothing needs changing.
func checkShortcutByHand(in *install.Install, byHand *corefile.File, wiring corefile.Wiring) error {
	if byHand.Shortcut() == wiring.Shortcut {
		return nil
	}
	if wiring.Shortcut == "" || len(wiring.Forward) == 0 {
		return fmt.Errorf("this command did not add the shortcut in %s: change or remove it by hand", in)
	}
	lines := strings.Join(byHand.ShortcutBlock(wiring), "\n")
	return fmt.Errorf("this command did not add the zone's rule to %s, so add the shortcut by hand too:\n%s", in, lines)
}
