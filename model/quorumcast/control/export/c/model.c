/* The model. */

static double qc_clip(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static double qc_dot(const double *a, const double *b, int count) {
    double sum = 0;
    QC_FOR(i, count) sum += a[i] * b[i];
    return sum;
}

static void qc_add(double *to, double factor, const double *from, int count) {
    if (factor != 0) QC_FOR(i, count) to[i] += factor * from[i];
}

/* Counts of rows stop short of overflowing, however long a fault lasts. */
static void qc_count(int *count) {
    if (*count < QC_MAX_COUNT) ++*count;
}

/* One step from `read`, which holds a state and the taps. If asked, it leaves its derivatives in
 * the controller's slopes. */
static void qc_step(qc_controller *c, const double *read, double *joint, int derive) {
    double signals[QC_LAYERS + 1][QC_UNITS];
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

