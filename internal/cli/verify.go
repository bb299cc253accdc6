package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/replica"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/run"
	"github.com/clusterset/clusterset/internal/model"
	"github.com/clusterset/clusterset/internal/model/marks"

	"github.com/miekg/dns"
	"github.com/spf13/pflag"
)

const verifyPoll = 100 * time.Millisecond

type verdict struct {
	Check  string `json:"check"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
}

// verifier runs the checks of one verify.
type verifier struct {
	*session
	*verifyOptions
	asked    replica.Server
	zone     string
	verdicts []verdict
}

type verifyOptions struct {
	server, image string
	fromPod       bool
	timeout       time.Duration
	labels        map[string]string
}

func (o *verifyOptions) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.server, "server", "", "The DNS server to ask, as HOST[:PORT]; by default a pod of the plugin's, by port-forward")
	flags.DurationVar(&o.timeout, "timeout", 30*time.Second, "How long to wait for each check to pass")
	flags.BoolVar(&o.fromPod, "from-pod", false, "Also ask from a throwaway pod, which tests a pod's whole way to the plugin")
	flags.StringVar(&o.image, "image", "busybox:1.37", "That pod's image, which needs sh, grep and nslookup")
	flags.StringToStringVar(&o.labels, "labels", nil, "Labels for the throwaway imports, if the Corefile filters by label")
}

func (*verifyOptions) Validate([]string) error { return nil }

func (o *verifyOptions) Run(ctx context.Context, s *session) error {
	v := &verifier{session: s, verifyOptions: o}
	installs, err := s.FindInstalls(ctx)
	if err != nil {
		return err
	}
	leader, err := survey.AllocatorLeader(ctx, s.Cluster)
	if err != nil {
		return err
	}
	settings := installs.Settings()
	v.zone = answer.NewZones(settings.Zones).Forward()[0]
	v.asked, err = replica.Find(ctx, s.Target, installs.Serving(), v.server)
	if err != nil {
		return fmt.Errorf("%w; name a DNS server with --server", err)
	}
	s.out.Say("Asking %s.", v.asked.Name)

	probe := &probe{client: s.Cluster, name: "clusterset-verify-" + strings.ToLower(rand.Text()[:6]), labels: marks.Labels()}
	maps.Copy(probe.labels, o.labels)
	err = v.run(ctx, probe, settings.Allocate || leader != "")
	if err == nil {
		err = v.runExport(ctx, probe)
	}
	cleanErr := probe.remove(ctx)
	if cleanErr != nil {
		err = errors.Join(err, fmt.Errorf("delete the imports and slices named %s* by hand: %w", probe.name, cleanErr))
	}
	return errors.Join(output.Show(s.out, map[string][]verdict{"checks": v.verdicts}, func() {}), err)
}

func (v *verifier) run(ctx context.Context, probe *probe, allocates bool) error {
	if err := probe.create(ctx, allocates); err != nil {
		return err
	}
	addr, err := v.awaitAddress(ctx, probe.key(""), allocates)
	if err != nil {
		return err
	}
	addrType := dns.TypeA
	if strings.Contains(addr, ":") {
		addrType = dns.TypeAAAA
	}
	service, headless := v.domain(probe.key("")), v.domain(probe.key(headlessSuffix))
	for _, q := range []question{
		{"the clusterset IP is answered", service, addrType, []string{addr}},
		{"its port is answered", "_http._tcp." + service, dns.TypeSRV, []string{service}},
		{"a headless import is answered", headless, dns.TypeA, probeAddrs},
		{"one endpoint is answered", "pod.verify-1." + headless, dns.TypeA, probeAddrs[1:]},
	} {
		if err := v.await(ctx, q.check, v.asker(q)); err != nil {
			return err
		}
	}
	if err := v.askFromPod(ctx, probe, headless); err != nil {
		return err
	}
	if err := probe.remove(ctx); err != nil {
		return err
	}
	return v.await(ctx, "a deleted import is gone", v.asker(question{name: service, qtype: addrType}))
}

func (v *verifier) domain(key model.Key) string {
	return key.Name + "." + key.Namespace + ".svc." + v.zone
}

// finalError is a failed check that no further try can mend.
type finalError struct{ error }

// await tries until the check passes or its time is up, and records how it went.
func (v *verifier) await(ctx context.Context, check string, try func(context.Context) (string, error)) error {
	deadline := time.Now().Add(v.timeout)
	detail, err := try(ctx)
	for err != nil && !errors.As(err, &finalError{}) && time.Now().Before(deadline) && run.Sleep(ctx, verifyPoll) {
		detail, err = try(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return errors.New("interrupted")
	case err != nil:
		v.verdicts = append(v.verdicts, verdict{check, false, err.Error()})
		v.out.Say("FAIL  %s: %v", check, err)
		return errReported
	}
	v.verdicts = append(v.verdicts, verdict{check, true, detail})
	v.out.Say("ok    %s: %s", check, detail)
	return nil
}

// question expects NXDOMAIN if it wants nothing. Of an SRV record it wants the target.
type question struct {
	check, name string
	qtype       uint16
	want        []string
}

func (v *verifier) asker(q question) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		reply, err := v.asked.Ask(ctx, q.name, q.qtype)
		if err != nil {
			return "", err
		}
		var got []string
		for _, record := range reply.Answer {
			got = append(got, dns.Field(record, dns.NumField(record)))
		}
		slices.Sort(got)
		result := strings.TrimSpace(dns.RcodeToString[reply.Rcode] + " " + strings.Join(got, " "))
		// max_answers may cap the set.
		unwanted := slices.ContainsFunc(got, func(data string) bool { return !slices.Contains(q.want, data) })
		if !unwanted &&
			((len(q.want) > 0 && len(got) > 0) || (len(q.want) == 0 && reply.Rcode == dns.RcodeNameError)) {
			return result, nil
		}
		opt := reply.IsEdns0()
		if opt != nil && len(opt.Option) > 0 {
			result += fmt.Sprint(" ", opt.Option)
		}
		return "", fmt.Errorf(
			"%s says %s for %s, want %q; do the Corefile's filters admit this namespace and these labels?",
			v.asked.Name,
			result,
			q.name,
			q.want,
		)
	}
}

// awaitAddress returns the first address of the probe's import.
func (v *verifier) awaitAddress(ctx context.Context, key model.Key, allocates bool) (addr string, err error) {
	if !allocates {
		v.out.Say("No allocator runs, so the import comes with its own address.")
		return presetAddr, nil
	}
	err = v.await(ctx, "an address is assigned", func(ctx context.Context) (string, error) {
		imp, err := v.Cluster.Imports.Get(ctx, key)
		if err != nil {
			return "", kube.Cause(err)
		}
		if len(imp.Spec.IPs) == 0 {
			return "", errors.New("spec.ips is still empty; `kubectl clusterset diagnose` may tell why")
		}
		addr = imp.Spec.IPs[0]
		return addr, nil
	})
	return addr, err
}
