package install

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The first releases that have what the shortcut takes.
var (
	coreDNSWithViews    = version.MajorMinor(1, 10)
	pluginWithShortcuts = version.MajorMinor(0, 2)
)

// ErrUnknownRelease says that an image's tag does not tell whether it could load the shortcut.
var ErrUnknownRelease = errors.New("which release that has is not known")

var releaseTag = regexp.MustCompile(`:v?(\d+\.\d+)[^/]*$`)

// Shortcut returns the cluster's domain for which its DNS has the shortcut, or "".
func (all All) Shortcut() string {
	for _, in := range all.Of(ClusterDNS) {
		if in.Loaded != nil && in.Loaded.Shortcut() != "" {
			return in.Loaded.Shortcut()
		}
	}
	return ""
}

// CheckShortcut says why the cluster's DNS cannot take the shortcut for some zones, or is nil.
// forwarded says that it does not run the plugin.
func (all All) CheckShortcut(zones []string, forwarded bool) error {
	if forwarded && all.Settings().Locality {
		return errors.New("first tries would come by way of the cluster's DNS, and locality would take that for the client")
	}
	if err := all.CheckCaches(forwarded); err != nil {
		return err
	}
	var unknown error
	for _, in := range all {
		for _, err := range in.shortcutObstacles(zones, forwarded) {
			if errors.Is(err, ErrUnknownRelease) {
				unknown = err
			} else if err != nil {
				return err
			}
		}
	}
	return unknown
}

// CheckCaches returns an error if a cache would keep the answer to a first try for too long. Such a name lies in the cluster's own domain,
// so it passes through the caches that are set up for that domain. A pod would then still be sent to a cluster that has been drained.
func (all All) CheckCaches(forwarded bool) error {
	for _, in := range all.OnTheWay() {
		if in.Loaded == nil || (in.Role == ClusterDNS && (forwarded || !in.Loaded.HidesCacheFromPlugin())) {
			continue
		}
		setting := in.Loaded.OverstaysTTL("svc."+all.Domains()[0], int(all.Settings().TTL))
		if setting != "" {
			return fmt.Errorf("the cache in %s has %s, so pods would get old answers after a drain or a failover", in, setting)
		}
	}
	return nil
}

func (in *Install) shortcutObstacles(zones []string, forwarded bool) (obstacles []error) {
	switch {
	case in.Role == NodeCache || (in.Role == Chart && !forwarded):
		return nil
	case in.Role == Chart:
	case in.IsKubeDNS():
		return []error{errors.New("kube-dns can forward only whole zones")}
	case in.IsOpenShift():
		return []error{errors.New("OpenShift's DNS operator can forward only whole zones")}
	case in.Loaded == nil || !in.Loaded.Has("kubernetes"):
		return []error{fmt.Errorf("%s has no kubernetes directive that can be read", in)}
	case !forwarded && !in.Loaded.AnswersBeside(zones):
		return []error{fmt.Errorf("in %s the plugin cannot share a server block with the kubernetes plugin", in)}
	case len(in.Workloads) == 0:
		return []error{fmt.Errorf("found no image for %s: %w", in, ErrUnknownRelease)}
	}
	for _, w := range in.Workloads {
		switch {
		case in.Role == Chart:
			obstacles = append(obstacles, ignoreUnknown(w.checkPlugin())) // `enable` sees whether it answers
		case !forwarded:
			obstacles = append(obstacles, w.checkPlugin())
		case !w.HasOurImage():
			obstacles = append(obstacles, w.checkRelease("CoreDNS", w.release(), coreDNSWithViews))
		}
	}
	return obstacles
}

func ignoreUnknown(err error) error {
	if errors.Is(err, ErrUnknownRelease) {
		return nil
	}
	return err
}

// release returns the one that its image's tag names, or nil.
func (w Workload) release() *version.Version {
	image, _, _ := strings.Cut(w.Image(), "@")
	tag := releaseTag.FindStringSubmatch(image)
	if tag == nil {
		return nil
	}
	release, _ := version.ParseGeneric(tag[1])
	return release
}

// checkPlugin does not take the tag of somebody's own build for the plugin's. It is more likely CoreDNS's.
func (w Workload) checkPlugin() error {
	release := w.release()
	if !w.HasOurImage() || (release != nil && release.Major() > pluginWithShortcuts.Major()) {
		release = nil
	}
	return w.checkRelease("the plugin", release, pluginWithShortcuts)
}

func (w Workload) checkRelease(program string, release, least *version.Version) error {
	const needs = "it takes %s %s or later, and %s runs %s"
	switch {
	case release == nil:
		return fmt.Errorf(needs+": %w", program, least, w, w.Image(), ErrUnknownRelease)
	case release.LessThan(least):
		return fmt.Errorf(needs, program, least, w, w.Image())
	}
	return nil
}
