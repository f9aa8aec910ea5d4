/* The model. */

static double qc_clip(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static double qc_dot(const double *a, const double *b, int count) {
    double sum = 0;
    QC_FOR(i, count) sum += a[i] * b[i];
    return sum;
}

static void qc_add(double *restrict to, double factor, const double *restrict from, int count) {
    if (factor != 0) QC_FOR(i, count) to[i] += factor * from[i];
}

/* One step from `state` into `row` of the values. If asked, it leaves its derivatives in slopes. */
static void qc_step(qc_controller *c, const double *state, int row, double *joint, int derive) {
    double read[QC_READ], signals[QC_LAYERS + 1][QC_UNITS];
    QC_FOR(i, QC_STATES) read[i] = state[i];
    QC_FOR(t, QC_TAPS) read[QC_STATES + t] = c->values[row - qc_tap_lag[t]][qc_tap_column[t]];
    const double *signal = read, *matrix = qc_matrices, *bias = qc_biases;
    QC_FOR(l, QC_LAYERS) {
        QC_FOR(i, qc_width[l + 1]) {
            signals[l][i] = tanh(qc_dot(matrix, signal, qc_width[l]) + *bias++);
            matrix += qc_width[l];
        }
        signal = signals[l];
    }
    const int units = QC_LAYERS ? qc_width[QC_LAYERS] : 0;
    QC_FOR(i, QC_JOINT) {
        const double *linear = qc_linear + i * QC_READ, *out = qc_exit + i * units, *layer = matrix;
        joint[i] = qc_dot(linear, read, QC_READ) + qc_bias[i] + qc_dot(out, signal, units);
        if (!derive) continue;
        double chain[2][QC_UNITS];
        QC_FOR(j, QC_READ) c->slopes[i][j] = linear[j];
        for (int l = QC_LAYERS - 1; l >= 0; l--) {
            double *into = l ? chain[l % 2] : c->slopes[i];
            if (l) QC_FOR(j, qc_width[l]) into[j] = 0;
            layer -= qc_width[l] * qc_width[l + 1];
            QC_FOR(j, qc_width[l + 1]) {
                const double slope = 1 - signals[l][j] * signals[l][j];
                qc_add(into, out[j] * slope, layer + j * qc_width[l], qc_width[l]);
            }
            out = into;
        }
    }
}

/* The history. */

void qc_reset(qc_controller *c, const double *controls) {
    c->rows = c->planned = c->factored = 0;
    QC_FOR(j, QC_CONTROLS) c->last[j] = isfinite(controls[j]) ? controls[j] : qc_usual[QC_FIRST_CONTROL + j];
}

void qc_observe(qc_controller *c, const double *measured, const double *inputs) {
    if (c->rows == QC_ROWS) {
        c->rows--;
        QC_FOR(row, c->rows) QC_FOR(i, QC_COLUMNS) c->values[row][i] = c->values[row + 1][i];
    }
    const double *before = c->rows ? c->values[c->rows - 1] : qc_usual;
    double *row = c->values[c->rows];
    if (c->rows) QC_FOR(j, QC_CONTROLS) c->last[j] = before[QC_FIRST_CONTROL + j];
    QC_FOR(i, QC_OUTPUTS) row[i] = isfinite(measured[i]) ? measured[i] : NAN;
    QC_FOR(i, QC_INPUTS) row[QC_OUTPUTS + i] = isfinite(inputs[i]) ? inputs[i] : before[QC_OUTPUTS + i];
    QC_FOR(j, QC_CONTROLS) row[QC_FIRST_CONTROL + j] = c->last[j];
    c->rows++;
    c->planned >>= 1; /* a plan is a start for the next row only */
}

void qc_apply(qc_controller *c, const double *controls) {
    QC_FOR(j, QC_CONTROLS) {
        if (c->rows && isfinite(controls[j])) c->values[c->rows - 1][QC_FIRST_CONTROL + j] = controls[j];
    }
}

/* The sensors. */

/* Whether the moves that acted from row `from` to row `to` should have shown in the target. */
static int qc_stirred(const qc_controller *c, int target, int from, int to) {
    double expected[QC_ROWS] = {0}, low = INFINITY, high = -INFINITY;
    for (int moved = (from > QC_DEPTH ? from - QC_DEPTH : 0) + 1; moved < to; moved++) {
        QC_FOR(j, QC_CONTROLS) {
            const int at = QC_FIRST_CONTROL + j;
            const double *response = qc_responses + (target * QC_CONTROLS + j) * QC_ROWS;
            qc_add(expected + moved + 1, c->values[moved][at] - c->values[moved - 1][at], response, to - moved);
        }
    }
    for (int row = from; row <= to; row++) low = fmin(low, expected[row]), high = fmax(high, expected[row]);
    return high - low > qc_stir[target];
}

static double qc_median(double *values) {
    for (int i = 1; i < QC_NEIGHBOURS; i++) {
        for (int j = i; j && values[j - 1] > values[j]; j--) {
            const double larger = values[j - 1];
            values[j - 1] = values[j], values[j] = larger;
        }
    }
    return values[QC_NEIGHBOURS / 2];
}

/* Strike a target's frozen stretches and spikes from what is believed. Flags its newest value. */
static int qc_screen(qc_controller *c, int target) {
    int rows[QC_ROWS], measured = 0, count = 0, flags = 0;
    QC_FOR(row, c->rows) if (!isnan(c->values[row][target])) rows[measured++] = row;
    for (int from = 0, to = 0; from < measured; from = to) {
        while (to < measured && c->values[rows[to]][target] == c->values[rows[from]][target]) to++;
        const int frozen = to - from >= QC_FROZEN_ROWS && qc_stirred(c, target, rows[from], rows[to - 1]);
        flags = frozen ? QC_SENSOR_FROZEN : 0;
        for (int at = from; at < to; at++) {
            if (frozen) c->believed[rows[at]][target] = NAN;
            else rows[count++] = rows[at];
        }
    }
    QC_FOR(at, count < QC_NEIGHBOURS ? 0 : count) {
        const int first = (int)qc_clip(at - QC_NEIGHBOURS / 2, 0, count - QC_NEIGHBOURS);
        double around[QC_NEIGHBOURS];
        QC_FOR(k, QC_NEIGHBOURS) around[k] = c->values[rows[first + k]][target];
        const double median = qc_median(around), away = fabs(c->values[rows[at]][target] - median);
        if (away <= qc_gate[target]) continue;
        QC_FOR(k, QC_NEIGHBOURS) around[k] = fabs(around[k] - median);
        if (away <= qc_gate[target] + QC_SPIKE_SPREAD * qc_median(around)) continue;
        c->believed[rows[at]][target] = NAN;
        if (rows[at] == c->rows - 1) flags |= QC_SENSOR_SPIKE;
    }
    return flags;
}

/* The observer: an extended Kalman filter, run anew over the newest rows. */

static void qc_begin(qc_controller *c, int first) {
    double known[QC_TAPS + QC_OUTPUTS + 1];
    QC_FOR(t, QC_TAPS) known[t] = c->values[first - qc_tap_lag[t]][qc_tap_column[t]];
    QC_FOR(i, QC_OUTPUTS) {
        int row = first;
        while (row < c->rows && isnan(c->believed[row][i])) row++;
        known[QC_TAPS + i] = row < c->rows ? c->believed[row][i] : qc_usual[i];
    }
    known[QC_TAPS + QC_OUTPUTS] = 1;
    QC_FOR(i, QC_STATES) {
        c->state[i] = qc_dot(qc_guess + i * (QC_TAPS + QC_OUTPUTS + 1), known, QC_TAPS + QC_OUTPUTS + 1);
        QC_FOR(j, QC_STATES) c->doubt[i][j] = qc_doubt[i * QC_STATES + j];
    }
}

static void qc_follow(qc_controller *c, int row, double *joint) {
    qc_step(c, c->state, row, joint, 1);
    QC_FOR(i, QC_JOINT) {
        QC_FOR(j, QC_STATES) c->product[i][j] = 0;
        QC_FOR(k, QC_STATES) qc_add(c->product[i], c->slopes[i][k], c->doubt[k], QC_STATES);
    }
    QC_FOR(i, QC_JOINT) QC_FOR(j, i + 1) {
        const double carried = qc_dot(c->product[i], c->slopes[j], QC_STATES);
        c->doubt[i][j] = c->doubt[j][i] = carried + qc_noise[i * QC_JOINT + j];
    }
    QC_FOR(output, QC_OUTPUTS) {
        const int own = QC_STATES + output;
        const double miss = c->believed[row][output] - joint[own];
        double links[QC_JOINT];
        if (isnan(c->believed[row][output])) continue;
        QC_FOR(i, QC_JOINT) links[i] = c->doubt[own][i];
        QC_FOR(i, QC_JOINT) {
            joint[i] += links[i] / links[own] * miss;
            qc_add(c->doubt[i], -links[i] / links[own], links, QC_JOINT);
        }
    }
    QC_FOR(i, QC_STATES) c->state[i] = joint[i];
}

static int qc_estimate(qc_controller *c) {
    int flags[QC_TARGETS], all = 0, end = c->rows;
    double joint[QC_JOINT] = {0};
    QC_FOR(row, c->rows) QC_FOR(i, QC_OUTPUTS) c->believed[row][i] = c->values[row][i];
    QC_FOR(i, QC_TARGETS) {
        int good = c->rows;
        flags[i] = qc_screen(c, i);
        while (good > QC_DEPTH && isnan(c->believed[good - 1][i])) good--;
        if (good > QC_DEPTH) end = good < end ? good : end;
        else if (qc_weight[i] + qc_limit_penalty[i] > 0) flags[i] |= QC_HELD;
    }
    const int first = end - QC_OBSERVED > QC_DEPTH ? end - QC_OBSERVED : QC_DEPTH;
    qc_begin(c, first);
    for (int row = first; row < c->rows; row++) qc_follow(c, row, joint);
    QC_FOR(i, QC_TARGETS) {
        const int far = fabs(c->values[c->rows - 1][i] - joint[QC_STATES + i]) > qc_gate[i];
        all |= far ? flags[i] : flags[i] & ~QC_SENSOR_SPIKE;
    }
    return all;
}

