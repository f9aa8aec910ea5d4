/* The checks on sensor number `i`. A reading is not believed if it is missing, outside its valid
 * range, a brief jump, or the repeat of a frozen sensor. A fault that lasts is latched, and clears
 * only after several good samples. */

static void qc_latch(qc_sensor *s, int fault) {
    s->fault = fault | (s->fault & QC_SENSOR_FROZEN);
    s->good_samples = s->jumps = 0;
    s->drift = 0;
}

static void qc_note_change(qc_sensor *s, double value) {
    if (!isnan(s->reading)) {
        const double change = value - s->reading;
        s->resolution = fmin(s->resolution, fabs(change));
        if (!s->fault) {
            s->jitter += QC_HABIT_WEIGHT * (fabs(change - s->change) - s->jitter);
            s->mean_repeats += QC_HABIT_WEIGHT * (s->repeats - s->mean_repeats);
        }
        s->change = change;
    }
    s->reading = value;
    s->expected = 0;
    s->repeats = s->unchanged_rows = s->contradicted_rows = 0;
}

/* Take a row's reading, and return whether it is a valid, new sample. */
static int qc_sample(qc_sensor *s, int i, double value, double low, double high) {
    const int period = qc_sensor_period[i];
    s->verdict = 0;
    qc_count(&s->blind_rows);
    qc_count(&s->unsampled_rows);
    qc_count(&s->unchanged_rows);
    if (!(isfinite(value) && low <= value && value <= high)) {
        s->after_gap = 1;
        if (!isnan(value)) s->verdict = QC_SENSOR_INVALID, s->good_samples = 0;
        if (s->unsampled_rows >= QC_OVERDUE_SAMPLES * period) qc_latch(s, s->verdict ? s->verdict : (int)QC_SENSOR_LOST);
        return 0;
    }
    /* An analyser's held value counts as a sample only when a new one is clearly overdue. */
    const int due = value != s->reading || s->after_gap ? (period + 1) / 2 : period + period / 2;
    s->after_gap = 0;
    if (s->unsampled_rows < due && !isnan(s->reading)) return 0;
    s->unsampled_rows = 0;
    if (value == s->reading) qc_count(&s->repeats);
    else qc_note_change(s, value);
    return 1;
}

/* A movement that the sensor cannot miss. */
static double qc_visible(const qc_sensor *s, int i) {
    const double coarseness = isfinite(s->resolution) ? QC_VISIBLE_STEPS * s->resolution : 0;
    return fmax(qc_sensor_visible[i], fmin(coarseness, qc_sensor_max_visible[i]));
}

/* Whether the controls are taken halfway back, to see if the sensor shows that. */
static int qc_is_probed(const qc_sensor *s, int i) {
    return s->contradicted_rows >= qc_sensor_doubt_rows[i];
}

/* Add the movement that the moves since the last change should give in this row. Returns whether
 * a probe begins. */
static int qc_expect(qc_sensor *s, int i, double movement) {
    s->expected = qc_sensor_memory[i] * s->expected + movement;
    if (fabs(s->expected) > qc_visible(s, i) || qc_is_probed(s, i)) qc_count(&s->contradicted_rows);
    else s->contradicted_rows = 0;
    return s->contradicted_rows == qc_sensor_doubt_rows[i];
}

/* The chance that a working sensor repeats its last sample, or 1 if it is calm or coarse. */
static double qc_repeat_chance(const qc_sensor *s, int i) {
    if (s->jitter <= QC_CALM_JITTER * qc_sensor_noise[i]) return 1;
    if (s->reading == qc_sensor_least[i] || s->reading == qc_sensor_most[i]) return 1;
    const double by_noise = s->resolution / fmin(s->jitter, QC_NOISE_JITTER * qc_sensor_noise[i]);
    const double chance = fmax(fmax(by_noise, s->mean_repeats / (1 + s->mean_repeats)), QC_MIN_REPEAT_CHANCE);
    return chance < QC_COARSE_REPEAT_CHANCE ? chance : 1;
}

/* Whether a sample that repeats the last is to be ignored. It may latch a freeze. */
static int qc_doubts_repeat(qc_sensor *s, int i) {
    const double each = qc_repeat_chance(s, i);
    const int glaring = fabs(s->expected) > QC_GLARING * qc_visible(s, i);
    const int rows = glaring ? 2 * qc_sensor_doubt_rows[i] : qc_sensor_freeze_rows[i];
    const int overdue = s->contradicted_rows >= rows && s->repeats >= QC_OVERDUE_SAMPLES;
    double chance = 1;
    for (int n = 0; n < s->repeats && each < 1 && chance >= QC_FROZEN_CHANCE; n++) chance *= each;
    if (chance < QC_FROZEN_CHANCE || overdue) {
        qc_latch(s, QC_SENSOR_FROZEN);
        if (s->blind_rows < s->unchanged_rows) s->blind_rows = s->unchanged_rows;
    }
    /* Once frozen, it stays so until the value has changed and a new one has been believed. */
    if (chance < QC_DOUBTFUL_CHANCE || (s->fault & QC_SENSOR_FROZEN && !s->good_samples)) {
        s->good_samples = 0;
        return s->jumps == 0 || chance < QC_DOUBTFUL_CHANCE;
    }
    return 0;
}

/* Whether the sample is to be ignored as a spike. `spread` is that of its prediction. */
static int qc_doubts_jump(qc_sensor *s, int i, double predicted, double spread) {
    const double error = s->reading - predicted, step = s->reading - s->believed;
    const double jump = fmin(fabs(error - s->error), fabs(step));
    /* The model's own movement may be off by as much again, as with twice the gain. */
    const double allowed = qc_sensor_gate[i] + QC_SPIKE_SPREAD * (s->surprise + spread) + fabs(step - error + s->error);
    if (jump > allowed && s->jumps < (qc_sensor_period[i] == 1 ? QC_SPIKE_SAMPLES : 1)) {
        s->verdict = QC_SENSOR_SPIKE;
        s->jumps++;
        return 1;
    }
    s->surprise += QC_SURPRISE_WEIGHT * (fabs(error - s->error) - s->surprise);
    s->drift += qc_sensor_drift_weight[i] * (error - s->drift);
    s->error = error;
    return 0;
}

/* Accept the sample, which counts towards clearing a fault. */
static void qc_believe(qc_sensor *s, int i) {
    s->believed = s->reading;
    s->blind_rows = s->jumps = 0;
    if (!s->fault) return;
    s->good_samples++;
    if (s->good_samples >= QC_PROOF_SAMPLES && s->good_samples >= QC_PROOF_ROWS / qc_sensor_period[i]) s->fault = 0;
}

