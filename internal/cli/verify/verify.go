// Package verify tries an install end to end: it makes throwaway imports and an export, and waits for DNS to answer their names.
// It can also try one real service, by connecting to it from a throwaway pod.
//
// It deletes every object that it may have made, even after an interrupt, and names any that it could not delete.
// Its objects have random names and addresses that are reserved for documentation, so they cannot disturb real services.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/config"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/util/wait"
	mcs "sigs.k8s.io/mcs-api/pkg/apis/v1beta1"
)

const retryEvery = 100 * time.Millisecond

// errFailed ends a run at a check that has been recorded as failed.
var errFailed = errors.New("a check has failed")

// Options are the operator's choices.
type Options struct {
	// Timeout is how long each check may take to pass.
	Timeout time.Duration
	// Labels go on the imports, so that a Corefile's filter admits them. A pod that connects to a service gets them for NetworkPolicies.
	Labels map[string]string
	// FromPod adds a lookup from a pod that runs Image.
	FromPod bool
	Image   string
}

// Check is the result of one step.
type Check struct {
	Name   string `json:"check"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
}

// Verifier makes the checks in the namespace of its Cluster.
type Verifier struct {
	Options
	install.Target
	Settings *config.Config
	Server   replica.Server
	Say      func(format string, args ...any)

	// name is the prefix of every object's name.
	name   string
	made   throwaways
	checks []Check
}

// Run makes the checks until one fails. A failed check is in the result, and is not an error.
// It removes its objects even if ctx has ended.
func (v *Verifier) Run(ctx context.Context) ([]Check, error) {
	v.name = randomName()
	err := v.checkImports(ctx)
	if err == nil {
		err = v.checkMembers(ctx)
	}
	if err == nil {
		err = v.checkExport(ctx)
	}
	if errors.Is(err, errFailed) {
		err = nil
	}
	return v.checks, errors.Join(err, v.cleanUp(ctx))
}

func randomName() string { return "clusterset-verify-" + strings.ToLower(rand.Text()[:6]) }

func (v *Verifier) checkImports(ctx context.Context) error {
	service, headless := v.key(""), v.key("-headless")
	addr, err := v.importService(ctx, service)
	if err != nil {
		return err
	}
	if err := v.createHeadlessImport(ctx, headless); err != nil {
		return err
	}
	addrType := dns.TypeA
	if strings.Contains(addr, ":") {
		addrType = dns.TypeAAAA
	}
	err = v.awaitAnswers(ctx,
		question{"the clusterset IP is answered", v.domain(service), addrType, []string{addr}},
		question{"its port is answered", "_http._tcp." + v.domain(service), dns.TypeSRV, []string{v.domain(service)}},
		question{"a headless import is answered", v.domain(headless), dns.TypeA, podAddrs},
		question{"one endpoint is answered", "pod.verify-1." + v.domain(headless), dns.TypeA, podAddrs[1:]},
	)
	if err != nil {
		return err
	}
	if err := v.askFromPod(ctx, v.domain(headless)); err != nil {
		return err
	}
	if err := v.cleanUp(ctx); err != nil {
		return err
	}
	return v.awaitAnswers(ctx, question{"a deleted import is gone", v.domain(service), addrType, nil})
}

// importService makes a ClusterSetIP import, and returns its first address.
func (v *Verifier) importService(ctx context.Context, key model.Key) (addr string, err error) {
	leader, err := survey.AllocatorLeader(ctx, v.Target)
	if err != nil {
		return "", err
	}
	if !v.Settings.Allocate && leader == "" {
		v.Say("No allocator runs, so the import comes with its own address.")
		return presetAddr, v.createImport(ctx, key, mcs.ClusterSetIP, presetAddr)
	}
	if err := v.createImport(ctx, key, mcs.ClusterSetIP); err != nil {
		return "", err
	}
	return v.await(ctx, "an address is assigned", func(ctx context.Context) (string, error) {
		imp, err := v.Cluster.Imports.Get(ctx, key)
		if err != nil {
			return "", kube.Cause(err)
		}
		if len(imp.Spec.IPs) == 0 {
			return "", errors.New("spec.ips is still empty; `kubectl clusterset diagnose` may tell why")
		}
		return imp.Spec.IPs[0], nil
	})
}

// checkExport checks the way from a ServiceExport to an answer, if the cluster has our controller.
func (v *Verifier) checkExport(ctx context.Context) error {
	ours, err := survey.ReadController(ctx, v.Target)
	if err != nil || !ours.HasRun {
		return err
	}
	key := v.key("-export")
	if err := v.createExport(ctx, key); err != nil {
		return err
	}
	_, err = v.await(ctx, "an export reaches the hub", func(ctx context.Context) (string, error) {
		export, err := v.Cluster.Exports.Get(ctx, key)
		if err != nil {
			return "", kube.Cause(err)
		}
		status := survey.StatusOfExport(export)
		if status.State != survey.Exported {
			return "", errors.New(status.String())
		}
		return key.String(), nil
	})
	if err != nil {
		return err
	}
	if err := v.awaitAnswers(ctx, question{"the export is answered", v.domain(key), dns.TypeA, podAddrs}); err != nil {
		return err
	}
	if err := v.cleanUp(ctx); err != nil {
		return err
	}
	return v.awaitAnswers(ctx, question{"a deleted export is gone", v.domain(key), dns.TypeA, nil})
}

func (v *Verifier) key(suffix string) model.Key {
	return model.Key{Namespace: v.Cluster.Namespace, Name: v.name + suffix}
}

func (v *Verifier) domain(key model.Key) string { return survey.Domain(v.Settings, key) }

// finalError is a failure that trying again cannot mend.
type finalError struct{ error }

// await tries until the check passes or its time is up, and records how it went.
func (v *Verifier) await(ctx context.Context, check string, try func(context.Context) (string, error)) (detail string, err error) {
	// The last try's own error says more than that the time is up. It gets the outer context, so that the deadline cannot cut it off.
	_ = wait.PollUntilContextTimeout(ctx, retryEvery, v.Timeout, true, func(context.Context) (bool, error) {
		detail, err = try(ctx)
		return err == nil || errors.As(err, &finalError{}), nil
	})
	if ctx.Err() != nil {
		return "", errors.New("interrupted")
	}
	v.record(check, detail, err)
	if err != nil {
		return "", errFailed
	}
	return detail, nil
}

func (v *Verifier) record(check, detail string, failure error) {
	if failure != nil {
		v.checks = append(v.checks, Check{check, false, failure.Error()})
		v.Say("FAIL  %s: %v", check, failure)
		return
	}
	v.checks = append(v.checks, Check{check, true, detail})
	v.Say("ok    %s: %s", check, detail)
}
