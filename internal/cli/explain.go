package cli

import (
	"context"
	"fmt"

	"github.com/clusterset/clusterset/internal/cli/explain"
	"github.com/clusterset/clusterset/internal/cli/output"
	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/traffic"

	"github.com/spf13/pflag"
)

type explainOptions struct{ name, server string }

func (o *explainOptions) AddFlags(flags *pflag.FlagSet) { addDNSServerFlag(flags, &o.server) }

func (o *explainOptions) Validate(args []string) error {
	o.name = args[0]
	return nil
}

func (o *explainOptions) Run(ctx context.Context, s *session) error {
	v, err := survey.TakeFor(ctx, s.Target, explain.NamespaceOf(o.name, s.Cluster.Namespace))
	if err != nil {
		return err
	}
	if err := v.Own.ReadPods(ctx, s.Target); err != nil {
		return err
	}
	name, err := explain.Qualify(o.name, s.Cluster.Namespace, v.Zone())
	if err != nil {
		return err
	}
	result := explain.Name(v, name)
	result.AskCluster(ctx, s.Target, v, o.server)
	err = output.Show(s.out, result, func() { printExplanation(s.out, result) })
	if err == nil && (len(result.Records) == 0 || result.Stale) {
		return errReported
	}
	return err
}

func printExplanation(out *output.Printer, e explain.Explanation) {
	if len(e.Records) > 0 {
		rows := [][]string{{"NAME", "TYPE", "DATA"}}
		for _, record := range e.Records {
			rows = append(rows, []string{e.Name, record.Type, record.Data})
		}
		out.Table(rows)
	} else {
		out.Say("%s has no records: %s.", e.Name, e.Why)
		out.Say("Reason: %s", e.Reason)
	}
	for _, line := range [][2]string{{"Warning", e.Warning}, {"Fix", e.Fix}, {"Note", e.Vendor}} {
		if line[1] != "" {
			out.Say("%s: %s.", line[0], line[1])
		}
	}
	for _, hop := range e.Path {
		out.Say("%s: %s", hop.Stage, hop.Detail)
	}
	printClusters(out, e.Clusters)
	for _, drop := range e.Dropped {
		out.Say("Dropped: %s.", drop)
	}
	if e.Replica != nil {
		out.Say("Replica: %s.", e.Replica)
	}
}

func printClusters(out *output.Printer, verdicts []traffic.Verdict) {
	if len(verdicts) == 0 {
		return
	}
	rows := [][]string{{"CLUSTER", "TIER", "STATE", "READY", "WEIGHT", "SHARE", "REASON"}}
	for _, v := range verdicts {
		var weight string
		if v.Weight != nil {
			weight = fmt.Sprint(*v.Weight)
		}
		tier, percent := fmt.Sprint(max(v.Tier, 1)), fmt.Sprintf("%.3g%%", v.Share)
		rows = append(rows, []string{v.Cluster, tier, v.State.String(), fmt.Sprint(v.Ready), weight, percent, string(v.Reason)})
	}
	out.Say("")
	out.Table(rows)
	out.Say("")
}
