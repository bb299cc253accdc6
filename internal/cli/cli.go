// Package cli is `kubectl clusterset`. It reads a cluster with the plugin's own code, so the two cannot disagree.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"
	"github.com/clusterset/clusterset/internal/model/version"
	"github.com/clusterset/clusterset/internal/source"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// action runs a command whose flags have been parsed.
type action func(ctx context.Context, s *session, args []string) error

type command struct {
	name, argument, summary string
	// declare adds the command's own flags, and returns the action that reads them.
	declare func(flags *pflag.FlagSet) action
}

var commands = []command{
	{"status", "[NAME]", "Show imports with their addresses and ready endpoints, exports, members, pool use and the leaders", declareStatus},
	{"explain", "NAME", "Show the records of a DNS name, service or address, or why it has none", declareExplain},
	{"diagnose", "", "Check the CRD, access, a pod's way to the plugin, hub, ledger, imports, controller and exports", declareDiagnose},
	{"verify", "", "Check assignment and answers end to end, with throwaway imports and an export", declareVerify},
	{"gather", "", "Write an archive of objects, Corefiles, logs and events, without secrets", declareGather},
	{"enable", "", "Make the cluster's DNS, and any cache on the nodes, send the zone to the plugin", declareEnable},
	{"prune", "", "Remove the addresses and objects that an earlier mode of allocation has left", declarePrune},
	{"uninstall", "", "Remove our lines, objects and assigned addresses", declareUninstall},
	{"join", "", "Make this cluster a member of a hub: its account there, and its CRDs and credential here", declareJoin},
	{"members", "", "Show the hub's members, and which are silent or drained", declareMembers},
	{"drain", "CLUSTER", "Move every member's traffic away from one of them", declareDrain(true)},
	{"undrain", "CLUSTER", "Let a drained member have traffic again", declareDrain(false)},
	{"leave", "", "Take this cluster out of the clusterset, on the hub and here", declareLeave},
	{"forget", "CLUSTER", "Drop a retired member's holds, exports and account from the hub", declareForget},
}

var (
	// errReported fails a command that has already said why.
	errReported = errors.New("see above")
	// errUnknown ends one that found nothing wrong, and has said what it could not check.
	errUnknown = errors.New("not all was checked")
)

// Run runs one command line and returns the exit code: 0, 1 for an error or a failed check, or 2 for a check that could not be made.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	klog.SetLogger(logr.Discard()) // every failure comes back as an error too
	s := &session{in: in, out: out, errOut: errOut}
	err := dispatch(ctx, args, s)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errUnknown):
		return 2
	case errors.Is(err, errReported):
		return 1
	}
	if !s.shown {
		_ = show(s, map[string]string{"error": err.Error()}, func() {}) // the same goes to standard error
	}
	prefix := "error:"
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(errOut, prefix, logs.Printable(line))
		prefix = " "
	}
	return 1
}

func dispatch(ctx context.Context, args []string, s *session) error {
	// Flags may come before the command, as they may with kubectl.
	global := pflag.NewFlagSet("", pflag.ContinueOnError)
	global.SetOutput(io.Discard)
	global.BoolP("help", "h", false, "")
	showVersion := global.Bool("version", false, "")
	for _, c := range commands {
		own := pflag.NewFlagSet("", pflag.ContinueOnError)
		c.declare(own)
		global.AddFlagSet(own)
	}
	all := &session{}
	all.declare(global)
	err := global.Parse(args)
	s.format = all.format
	if err != nil {
		return fmt.Errorf("%w: `kubectl clusterset COMMAND --help` lists the flags", err)
	}
	if err := s.checkFormat(); err != nil {
		return err
	}
	name := global.Arg(0)
	if name == "help" {
		name, args = global.Arg(1), []string{"--help"}
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == name })
	switch {
	case name == "version" || *showVersion:
		return show(s, map[string]string{"version": version.Number}, func() { fmt.Fprintln(s.out, "kubectl-clusterset", version.Number) })
	case name == "":
		fmt.Fprint(s.out, "Operate the clusterset CoreDNS plugin.\n\nUsage:\n  kubectl clusterset COMMAND [flags]\n\nCommands:\n")
		for _, c := range commands {
			fmt.Fprintf(s.out, "  %-15s %s\n", c.name+" "+c.argument, c.summary)
		}
		fmt.Fprint(s.out, "\nUse \"kubectl clusterset COMMAND --help\" for its flags.\n")
		return nil
	case i < 0:
		return fmt.Errorf("unknown command %q: `kubectl clusterset --help` lists them", name)
	}
	return commands[i].run(ctx, args, s)
}

func (c command) run(ctx context.Context, args []string, s *session) error {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	act := c.declare(flags)
	s.declare(flags)
	usage := strings.TrimSpace("kubectl clusterset " + c.name + " " + c.argument)
	err := flags.Parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintf(s.out, "%s.\n\nUsage:\n  %s [flags]\n\nFlags:\n%s", c.summary, usage, flags.FlagUsages())
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w: `kubectl clusterset %s --help` lists the flags", err, c.name)
	}
	given, most := flags.NArg()-1, len(strings.Fields(c.argument))
	if given > most || (given < most && !strings.HasPrefix(c.argument, "[")) {
		return fmt.Errorf("wrong arguments: write `%s`", usage)
	}
	if err := s.connect(); err != nil {
		return err
	}
	if c.name != "enable" { // the one command that has no use for a hub
		if err := s.findHub(ctx); err != nil {
			return err
		}
	}
	err = act(ctx, s, flags.Args()[1:])
	if !kube.NotServed(err) {
		return err
	}
	vendor := source.VendorNotice(ctx, s.Cluster)
	if vendor != "" {
		return errors.New(vendor)
	}
	return fmt.Errorf("%w: is the ServiceImport CRD installed? `kubectl clusterset diagnose` tells", err)
}
