package install

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// coreDNSWithViews is the first release of CoreDNS with the view plugin, which the shortcut needs where the cluster's DNS forwards.
var coreDNSWithViews = version.MajorMinor(1, 10)

// ErrUnknownRelease says that an image's tag does not tell whether it could load the shortcut.
var ErrUnknownRelease = errors.New("which release that has is not known")

var releaseTag = regexp.MustCompile(`:v?(\d+\.\d+)[^/]*$`)

// Shortcut returns the cluster domain for which the cluster's DNS has the shortcut, or "" if it has none.
func (all All) Shortcut() string {
	for _, in := range all.Of(ClusterDNS) {
		if in.Loaded != nil && in.Loaded.Shortcut() != "" {
			return in.Loaded.Shortcut()
		}
	}
	return ""
}

// CheckShortcut returns the reason why the cluster's DNS cannot take the shortcut for the zones, or nil.
// forwarded is true if that DNS forwards to the plugin, and does not run it.
// The error wraps ErrUnknownRelease, which --force overrides, only if there is no other obstacle.
func (all All) CheckShortcut(zones []string, forwarded bool) error {
	if forwarded && all.Settings().Locality {
		return errors.New("the shortcut's queries would come by way of the cluster's DNS, and locality would take that for the client")
	}
	if err := all.CheckCaches(forwarded); err != nil {
		return err
	}
	var unknown error
	for _, in := range all.Of(ClusterDNS) {
		err := in.checkShortcut(zones, forwarded)
		if errors.Is(err, ErrUnknownRelease) {
			unknown = err
		} else if err != nil {
			return err
		}
	}
	return unknown
}

// CheckCaches returns an error if a cache would keep the shortcut's answers past their TTL, and so send pods to a drained cluster.
// The shortcut answers names that end in the cluster's own domain, so they pass through the caches that are set up for that domain.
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

func (in *Install) checkShortcut(zones []string, forwarded bool) error {
	switch {
	case in.IsKubeDNS():
		return errors.New("kube-dns can forward only whole zones")
	case in.IsOpenShift():
		return errors.New("OpenShift's DNS operator can forward only whole zones")
	case in.Loaded == nil || !in.Loaded.Has("kubernetes"):
		return fmt.Errorf("%s has no kubernetes directive that can be read", in)
	case !forwarded && !in.Loaded.AnswersBeside(zones):
		return fmt.Errorf("in %s the plugin cannot share a server block with the kubernetes plugin", in)
	case !forwarded:
		return nil
	case len(in.Workloads) == 0:
		return fmt.Errorf("found no image for %s: %w", in, ErrUnknownRelease)
	}
	const needs = "it takes CoreDNS %s or later, and %s runs %s"
	var unknown error
	for _, w := range in.Workloads {
		switch release := w.release(); {
		case w.HasOurImage():
			// Our image's tag is the plugin's version, and its CoreDNS is recent enough.
		case release == nil:
			unknown = fmt.Errorf(needs+": %w", coreDNSWithViews, w, w.Image(), ErrUnknownRelease)
		case release.LessThan(coreDNSWithViews):
			return fmt.Errorf(needs, coreDNSWithViews, w, w.Image())
		}
	}
	return unknown
}

// release returns the version that the image's tag names, or nil.
func (w Workload) release() *version.Version {
	image, _, _ := strings.Cut(w.Image(), "@")
	tag := releaseTag.FindStringSubmatch(image)
	if tag == nil {
		return nil
	}
	release, _ := version.ParseGeneric(tag[1])
	return release
}
