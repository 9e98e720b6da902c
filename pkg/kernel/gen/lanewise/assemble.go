package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// target is an instruction set, with the constants that its kernels use.
type target struct {
	name             string
	prefix           string // of its vector registers
	width, registers int
	pool             [][]uint32
}

func (t *target) plain() bool { return t.prefix == "" }
func (t *target) neon() bool  { return t.prefix == "V" }
func (t *target) x86() bool   { return !t.plain() && !t.neon() }

func (t *target) choose(plain, x86, neon string) string {
	switch {
	case t.plain():
		return plain
	case t.x86():
		return x86
	}
	return neon
}

func (t *target) poolName() string { return "constants" + t.name }

// pooled returns where a constant lies in the pool.
func (t *target) pooled(lanes []uint32) int {
	i := slices.IndexFunc(t.pool, func(other []uint32) bool { return slices.Equal(other, lanes) })
	if i < 0 {
		i, t.pool = len(t.pool), append(t.pool, lanes)
	}
	return i * t.width
}

func (t *target) poolText() string {
	var text strings.Builder
	for i, lanes := range t.pool {
		for j := 0; j < t.width/4; j += 2 {
			fmt.Fprintf(&text, "DATA %s<>+%d(SB)/8, $0x%08x%08x\n", t.poolName(), i*t.width+4*j, lanes[(j+1)%len(lanes)], lanes[j%len(lanes)])
		}
	}
	return text.String() + fmt.Sprintf("GLOBL %s<>(SB), RODATA|NOPTR, $%d\n", t.poolName(), len(t.pool)*t.width)
}

// Besides a register for each argument, x86 has AX for addresses and CX for the lanes left, and NEON has R0, R1 and these.
const neonPool, neonSpare = "R2", "R15"

var (
	x86Registers  = strings.Fields("BX DX SI DI R8 R9 R10 R11 R12 R13 R14 R15")
	neonRegisters = strings.Fields("R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14")
)

func (p *param) inRegister() bool { return p.buffer || p.entries > 0 || p.element == "int" }

func (k *kernel) register(p *param) string {
	held := slices.DeleteFunc(slices.Clone(k.params), func(p *param) bool { return !p.inRegister() })
	if k.target.x86() {
		return x86Registers[slices.Index(held, p)]
	}
	return neonRegisters[slices.Index(held, p)]
}

// arguments lays out the assembly's: those in registers come first, so that none needs padding.
func (k *kernel) arguments() (wide, narrow []*param) {
	for _, p := range k.params {
		if p.inRegister() {
			wide = append(wide, p)
		} else {
			narrow = append(narrow, p)
		}
	}
	return wide, narrow
}

// argument is written late, since parameters that are declared after p may move it.
func (k *kernel) argument(p *param) string { return "<" + p.name + ">" }

// allocator gives values their registers, and keeps on the stack those that are needed latest.
type allocator struct {
	*kernel
	out     *strings.Builder
	holders []*instruction // of each register
	pinned  map[string]int // the registers of uniform values
	slots   map[*instruction]int
	now     int
}

func (a *allocator) line(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprintf(a.out, "\t%s\n", strings.TrimSpace(line))
	}
}

func (a *allocator) vector(register int) string { return fmt.Sprint(a.target.prefix, register) }

// nextUse returns when v is next read, from a time on, or the end.
func (a *allocator) nextUse(v *instruction, from int) int {
	for from < len(a.body) && !slices.Contains(a.body[from].in, v) {
		from++
	}
	return from
}

func (a *allocator) slot(v *instruction) string {
	if a.target.x86() {
		return fmt.Sprintf("%d(SP)", a.slots[v]*a.target.width)
	}
	return fmt.Sprintf("%d(RSP)", 16+a.slots[v]*a.target.width)
}

// claim finds v a register. It may take that of a value that is not read from the given time on.
func (a *allocator) claim(v *instruction, from int) int {
	best, latest := 0, -1
	for register, holder := range a.holders {
		use := a.nextUse(holder, from)
		if use < len(a.body) && slices.Contains(a.body[a.now].in, holder) {
			continue
		}
		if use > latest {
			best, latest = register, use
		}
	}
	if _, saved := a.slots[a.holders[best]]; latest < len(a.body) && !saved {
		a.slots[a.holders[best]] = len(a.slots)
		a.line(fmt.Sprintf(a.target.choose("", "VMOVUPS "+a.target.prefix+"%d, %s", "FMOVQ F%d, %s"), best, a.slot(a.holders[best])))
	}
	a.holders[best] = v
	return best
}

func (a *allocator) find(v *instruction) int {
	if register, ok := a.pinned[v.uniform]; ok {
		return register
	}
	register := slices.Index(a.holders, v)
	if register < 0 {
		register = a.claim(v, a.now)
		a.line(fmt.Sprintf(a.target.choose("", "VMOVUPS %s, "+a.target.prefix+"%d", "FMOVQ %s, F%d"), a.slot(v), register))
	}
	return register
}

// pin loads the most used uniform values once, where there are registers to spare.
func (a *allocator) pin() {
	uses, makers := map[string]int{}, map[string]*instruction{}
	for _, i := range a.body {
		if i.uniform != "" {
			uses[i.uniform], makers[i.uniform] = uses[i.uniform]+1, i
		}
	}
	keys := slices.SortedFunc(maps.Keys(uses), func(x, y string) int { return cmp.Or(uses[y]-uses[x], strings.Compare(x, y)) })
	const working = 20
	for _, key := range keys[:min(len(keys), max(len(a.holders)-working, 0))] {
		a.holders = a.holders[:len(a.holders)-1]
		a.pinned[key] = len(a.holders)
		a.line(makers[key].text(a.vector(len(a.holders))))
	}
}

// folded reports whether the instruction at a time is a load that the next can do for itself.
func (a *allocator) folded(time int) bool {
	if time < 0 || time+1 == len(a.body) {
		return false
	}
	v, next := a.body[time], a.body[time+1]
	_, pinned := a.pinned[v.uniform]
	return !pinned && v.memory != "" && next.foldable && slices.Index(next.in, v) == len(next.in)-1 && a.nextUse(v, time+2) == len(a.body)
}

func (a *allocator) pass() {
	for time, i := range a.body {
		a.now = time
		if _, pinned := a.pinned[i.uniform]; pinned || a.folded(time) {
			continue
		}
		names, before := []string{a.vector(0)}, ""
		for _, v := range i.in {
			if a.folded(time-1) && v == a.body[time-1] {
				names, before = append(names, v.memory), v.before
			} else {
				names = append(names, a.vector(a.find(v)))
			}
		}
		switch {
		case i.void:
		case !i.tied:
			names[0] = a.vector(a.claim(i, time+1))
		case slices.Contains(a.holders, i.in[0]) && a.nextUse(i.in[0], time+1) == len(a.body):
			a.holders[a.find(i.in[0])] = i
		default:
			copied := a.vector(a.claim(i, time))
			a.line(fmt.Sprintf(a.target.choose("", "VMOVAPS %s, %s", "VMOV %s.B16, %s.B16"), names[1], copied))
			names[1] = copied
		}
		a.line(before + i.text(names...))
	}
}

// assembly returns the kernel as a function whose first arguments are its groups, if it has them, and how many groups or lanes there are.
func (k *kernel) assembly() string {
	t := k.target
	a := &allocator{kernel: k, out: &strings.Builder{}, holders: make([]*instruction, t.registers), pinned: map[string]int{}, slots: map[*instruction]int{}}
	either := func(x86, neon string, operands ...any) { a.line(fmt.Sprintf(t.choose("", x86, neon), operands...)) }
	wide, narrow := k.arguments()
	if t.neon() {
		a.line(fmt.Sprintf("MOVD $%s<>(SB), %s", t.poolName(), neonPool))
	}
	for _, p := range wide {
		if !p.buffer || !k.grouped {
			either("MOVQ %s, %s", "MOVD %s, %s", k.argument(p), k.register(p))
		}
	}
	a.pin()
	lanes, size := t.width/4, 8
	frame := []string{"<n>", "n+0(FP)"}
	if k.grouped {
		lanes, size, frame = t.width/2, 16, []string{"<groups>", "groups+0(FP)", "<n>", "n+8(FP)"}
		a.out.WriteString("group:\n")
		either("MOVQ <groups>, AX\nMOVL (AX), AX\nMOVQ $%d, CX", "MOVD <groups>, R0\nMOVWU.P 4(R0), R1\nMOVD R0, <groups>\nMOVD R1, R0\nMOVD $%d, R1", groupLanes)
		for _, p := range wide {
			if p.buffer {
				either("MOVQ %[1]s, %[2]s\nLEAQ (%[2]s)(AX*%[3]d), %[2]s", "MOVD %[1]s, %[2]s\nADD R0<<%[4]d, %[2]s", k.argument(p), k.register(p), p.size, p.size/2)
			}
		}
	} else {
		either("MOVQ <n>, CX", "MOVD <n>, R1")
	}
	a.out.WriteString("vector:\n")
	a.pass()
	a.out.WriteString("next:\n")
	if !k.grouped || lanes < groupLanes {
		for _, p := range wide {
			if p.buffer && p.apart.number != nil {
				either("IMUL3Q $%d, %s, AX\nADDQ AX, %s", "MOVD $%d, R0\nMUL %s, R0\nADD R0, %s", lanes*p.size*p.apart.factor, k.register(p.apart.number), k.register(p))
			} else if p.buffer {
				either("ADDQ $%d, %s", "ADD $%d, %s", lanes*p.size*p.apart.fixed, k.register(p))
			}
		}
		either("SUBQ $%d, CX\nJG vector", "SUBS $%d, R1\nBGT vector", lanes)
	}
	if k.grouped {
		either("ADDQ $4, <groups>\nDECQ <n>\nJG group", "MOVD <n>, R0\nSUBS $1, R0\nMOVD R0, <n>\nBGT group")
	}
	either("VZEROUPPER\nRET", "RET")

	for _, p := range slices.Concat(wide, narrow) {
		frame = append(frame, k.argument(p), fmt.Sprintf("%s+%d(FP)", p.name, size))
		if size += 4; p.inRegister() {
			size += 4
		}
	}
	stack := len(a.slots) * t.width
	if t.neon() && stack > 0 {
		stack += 16
	}
	return fmt.Sprintf("\nTEXT ·%s(SB), 0, $%d-%d\n", k.function(), stack, size) + strings.NewReplacer(frame...).Replace(a.out.String())
}

func (k *kernel) function() string { return strings.ToLower(k.name[:1]) + k.name[1:] + k.target.name }
